package tools

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
)

func TestAnsible(t *testing.T) {
	s := moduletest.New(t)
	s.Missing = []string{"ansible"}
	const config = `ansible:
  ansible_config: /a.cfg
  galaxy: {actions: [[ansible-galaxy, install, a.b]]}
  pull: {url: /site.git, playbook_name: a.yml, full: true, clean: false, checkout: null, timeout: 5, tags: [a, b], extra_vars: {x: {y: z}}}
  setup_controller:
    repositories: [{path: /new, source: /site.git}, {path: /old, source: /site.git}]
    run_ansible: [{playbook_dir: /new, playbook_name: b.yml, list_hosts: yes}]
`
	s.WriteFile("/old/.git/HEAD", "")
	s.Run(planAnsible, config)
	const env = "ANSIBLE_CONFIG=/a.cfg "
	s.WantCalls("apt-get update", "apt-get install ansible", env+"ansible-galaxy install a.b",
		env+`ansible-pull --url=/site.git --full --timeout=5 --tags=a --tags=b --extra-vars={"x":{"y":"z"}} a.yml`,
		env+"git clone -- /site.git /new", env+"ansible-playbook b.yml --list-hosts")

	s.Exit(env+"ansible-pull", 2)
	moduletest.WantError(t, s.Try(planAnsible, config), "ansible-pull a.yml: exit status 2")
}

func TestAnsibleFromPipForAUser(t *testing.T) {
	s := moduletest.New(t)
	s.Missing = []string{"/home/dev/.local/bin/ansible"}
	s.Run(planAnsible, "ansible: {install_method: pip, package_name: ansible-core, run_user: dev, pull: [{url: a, playbook_names: [b, c]}]}")
	s.WantCalls("dev: PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --user -- ansible-core",
		"dev: PATH=/home/dev/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin ansible-pull --url=a b c")
	moduletest.WantError(t, s.Try(planAnsible, "ansible: {install_method: pip, run_user: ghost}"), "there is no user ghost")
}

func TestPuppet(t *testing.T) {
	s := moduletest.New(t)
	s.Instance.ID = "I-1\n[evil]"
	s.Units["puppet-agent.service"] = "not-found"
	s.Answer("puppet config print", "config = /etc/puppet.conf\ncsr_attributes = /etc/csr.yaml\nssldir = /var/ssl\n")
	s.WriteFile("/etc/puppet.conf", "# the package's\nvardir = /var\n[agent]\n  server=old\n\n[server]\nserver = kept")
	const config = `
fqdn: Box.example.com
puppet:
  version: "8.1"
  exec: true
  conf: {main: {noop: false}, agent: {server: new, certname: "%i.%f", tags: [a, b]}, user: {a: 1}, ca_cert: CA}
  csr_attributes: {extension_requests: {pp_role: "yes", 1.3.6: 2}}
`
	s.Exit("puppet agent", 2)
	for range 2 {
		s.Run(planPuppet, config)
		s.Want("/etc/puppet.conf", "# the package's\nvardir = /var\nnoop = false\n[agent]\nserver = new\ncertname = i-1 [evil].box.example.com\ntags = a,b\n\n"+
			"[server]\nserver = kept\n[user]\na = 1\n")
	}
	s.WantCalls("apt-get update", "apt-get install puppet-agent=8.1", "puppet config print config ssldir csr_attributes",
		"systemd: enable puppet.service", "puppet agent --test", "systemd: start puppet.service")
	s.Want("/var/ssl/certs/ca.pem", "CA")
	s.Want("/etc/csr.yaml", "extension_requests:\n  1.3.6: 2\n  pp_role: \"yes\"\n")
	s.Exit("puppet agent", 4)
	moduletest.WantError(t, s.Try(planPuppet, config), "puppet agent: exit status 4")
}

func TestPuppetsOtherPackageIsTriedNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := moduletest.New(t)
		s.Answer("apt-cache pkgnames", "puppet\n")
		s.Exit("apt-get install puppet-agent", 100)
		s.Run(planPuppet, "puppet: {start_service: false}")
		if last := s.Calls[len(s.Calls)-1]; last != "apt-get install puppet" {
			t.Errorf("got %q", s.Calls)
		}
	})
}

func TestVendorsInstallers(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/install.sh" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, "#!/bin/sh\n")
	}))
	defer server.Close()
	s := moduletest.New(t)
	s.Run(planPuppet, "puppet: {install_type: aio, version: 8, collection: puppet8, exec: true, exec_args: -o  -v, start_service: false, aio_install_url: "+server.URL+"/install.sh}")
	s.WantCalls(module.InstanceDir+"/install-puppet -v 8 -c puppet8 --cleanup", "/opt/puppetlabs/bin/puppet agent -o -v")
	s.Want(module.InstanceDir+"/install-puppet", "#!/bin/sh\n")

	const chef = "chef: {server_url: a, validation_name: b, install_type: omnibus, omnibus_version: 18, omnibus_url: %s}"
	s.Run(planChef, fmt.Sprintf(chef, server.URL+"/install.sh"))
	s.WantCalls(module.InstanceDir + "/install-chef -v 18")
	moduletest.WantError(t, s.Try(planChef, fmt.Sprintf(chef, server.URL+"/gone")), "cannot fetch Chef's installer")
	s.WantCalls()
}

func TestSaltMinion(t *testing.T) {
	s := moduletest.New(t)
	s.Run(planSaltMinion, `salt_minion: {conf: {master: [a, b], timeout: 0.5, id: "1.5", ipv6: no}, grains: {on_call: "on"}, public_key: pub, private_key: priv}`)
	s.WantCalls("apt-get update", "apt-get install salt-minion", "systemd: enable salt-minion.service", "systemd: restart salt-minion.service")
	s.Want("/etc/salt/minion", "id: \"1.5\"\nipv6: false\nmaster:\n  - a\n  - b\ntimeout: 0.5\n")
	s.Want("/etc/salt/grains", "on_call: \"on\"\n")
	s.Want("/etc/salt/pki/minion.pem", "priv")
	s.WantMode("/etc/salt/pki/minion.pem", 0o600)
	s.WantMode("/etc/salt/pki", 0o700)

	s.Run(planSaltMinion, "salt_minion: {conf: {file_client: local}}")
	s.WantCalls("apt-get update", "apt-get install salt-minion", "systemd: disable salt-minion.service", "systemd: stop salt-minion.service", "salt-call --local state.apply")
	s.Want("/etc/salt/grains", "on_call: \"on\"\n")
}

func TestChef(t *testing.T) {
	s := moduletest.New(t)
	s.Instance.ID = "i-\"#{evil}\n"
	const base = "chef: {server_url: https://chef, validation_name: v, "
	s.Run(planChef, base+"validation_cert: KEY, log_level: warn, run_list: ['role[a]'], initial_attributes: {big: 9007199254740993}}")
	s.WantCalls("apt-get update", "apt-get install chef")
	s.Want("/etc/chef/firstboot.json", `{"big":9007199254740993,"run_list":["role[a]"]}`+"\n")
	s.WantMode("/etc/chef/validation.pem", 0o600)
	for _, line := range []string{`node_name "i-\"\#{evil}\n"`, "log_level :warn", `validation_key "/etc/chef/validation.pem"`, `chef_server_url "https://chef"`} {
		if !module.HoldsLines(s.ReadFile("/etc/chef/client.rb"), line+"\n") {
			t.Errorf("client.rb lacks %s:\n%s", line, s.ReadFile("/etc/chef/client.rb"))
		}
	}

	s.Run(planChef, base+"install_type: gems, version: 18, delete_validation_post_exec: true}")
	s.WantCalls("apt-get update", "apt-get install ruby ruby-dev", "gem install chef --no-document --bindir /usr/bin --quiet --version 18", chefClient+" -d -i 1800 -s 20")
	s.WantNo("/etc/chef/validation.pem")

	s.WriteFile(chefClient, "")
	s.Run(planChef, base+"install_type: gems, validation_cert: system}")
	s.WantCalls()
	s.WantWarnings("chef_key_missing")
}
