package modules

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/modules/system"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// repositoryModules say where packages come from, and whom to trust for them.
var repositoryModules = []module.Module{system.CACerts, packages.AptPipelining, packages.Apt, packages.YumRepos, packages.Zypper}

func isSource(m module.Module) bool {
	return slices.ContainsFunc(repositoryModules, func(source module.Module) bool { return source.Name == m.Name })
}

// sourceDirs is where those modules write.
func sourceDirs(p *module.Planner) []string {
	return []string{"/etc/apt", "/etc/zypp", p.YumRepoDir, "/usr/local/share/ca-certificates", "/usr/share/pki/ca-trust-source/anchors", "/usr/share/pki/trust/anchors"}
}

const debconfPasswordsFile = "/var/cache/debconf/passwords.dat"

// The patterns are compiled where they are used, so that they cost a stock boot nothing.
const (
	urlPattern   = `[a-z][a-z0-9+]*://[^\s"'\\]+`
	loginPattern = `://([^/@\s"'\\]+)@`
	// tokenPattern is for the part of a path in which hosted repositories put a token.
	tokenPattern = `[A-Za-z0-9]{16,}`
)

func encoded(value any) string { return module.Encode(reflect.ValueOf(value)) }

// logins returns the USER:PASSWORD of each URL in text.
func logins(text string) (found []string) {
	for _, match := range regexp.MustCompile(loginPattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// looksRandom tells a token from a long word.
func looksRandom(word string) bool {
	rest := word[1:]
	return strings.ContainsAny(word, "0123456789") || rest != strings.ToLower(rest) && rest != strings.ToUpper(rest)
}

// credentials returns whatever in the URLs of a repository's settings may let someone in.
func credentials(text string) []string {
	found := logins(text)
	for _, address := range regexp.MustCompile(urlPattern).FindAllString(text, -1) {
		_, rest, _ := strings.Cut(address, "://")
		_, path, _ := strings.Cut(rest, "/")
		found = append(found, slices.DeleteFunc(regexp.MustCompile(tokenPattern).FindAllString(path, -1), func(word string) bool { return !looksRandom(word) })...)
		if _, query, _ := strings.Cut(path, "?"); isSecretName(query) {
			found = append(found, query)
		}
	}
	return found
}

func isSecretName(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(strings.Fields("pass token secret apikey api_key accesskey access_key sig="), func(word string) bool { return strings.Contains(name, word) })
}

func isPrivateRepo(repo userdata.YumRepo) bool {
	return slices.ContainsFunc(repo.Settings, func(setting userdata.Setting) bool {
		return isSecretName(setting.Key) || strings.HasPrefix(setting.Key, "proxy") || len(credentials(encoded(setting.Value))) > 0
	})
}

// splitSources parts what may stay in an image from what each machine must write for
// itself: whatever may hold a credential, or depends on where the machine is.
func splitSources(p *module.Planner) (public, private *module.Planner) {
	// With PackageUpdate, apt's module leaves refreshing the lists to that of the packages.
	public = changed(p, func(c *userdata.Config) {
		c.PackageUpdate, c.Zypper, c.YumRepos = true, nil, slices.DeleteFunc(slices.Clone(c.YumRepos), isPrivateRepo)
	})
	private = changed(p, func(c *userdata.Config) {
		c.PackageUpdate, c.CACerts, c.AptPipelining = true, nil, ""
		c.YumRepos = slices.DeleteFunc(slices.Clone(c.YumRepos), func(repo userdata.YumRepo) bool { return !isPrivateRepo(repo) })
	})
	if p.Apt != nil {
		public.Apt, private.Apt = splitApt(*p.Apt)
	}
	return public, private
}

func splitApt(all userdata.Apt) (public, private *userdata.Apt) {
	public, private = new(all), new(all)
	public.Conf, public.Proxy, public.HTTPProxy, public.HTTPSProxy, public.FTPProxy = "", "", "", "", ""
	public.Sources, private.Sources, public.DebconfSelections, private.DebconfSelections = nil, nil, nil, nil

	mirrors := slices.Concat(all.Primary, all.Security)
	privateMirrors := len(credentials(encoded(mirrors)+all.SourcesList)) > 0 ||
		slices.ContainsFunc(mirrors, func(mirror userdata.AptMirror) bool {
			return mirror.URI == "" && (mirror.SearchDNS || len(mirror.Search) > 0)
		})
	if privateMirrors {
		public.PreserveSourcesList, public.Primary, public.Security, public.SourcesList = true, nil, nil, ""
	} else {
		private.PreserveSourcesList = true
	}
	namesMirror := regexp.MustCompile(`(?i)[${ ](mirror|primary|security)\b`)
	for _, source := range all.Sources {
		if len(credentials(source.Source)) > 0 || privateMirrors && namesMirror.MatchString(source.Source) {
			private.Sources = append(private.Sources, source)
		} else {
			public.Sources = append(public.Sources, source)
		}
	}
	for _, set := range all.DebconfSelections {
		if len(debconfPasswords(set)) > 0 {
			private.DebconfSelections = append(private.DebconfSelections, set)
		} else {
			public.DebconfSelections = append(public.DebconfSelections, set)
		}
	}
	return public, private
}

func debconfPasswords(set userdata.AptDebconf) (passwords []string) {
	for line := range strings.Lines(set.Selections) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[2] == "password" {
			passwords = append(passwords, strings.Join(fields[3:], " "))
		}
	}
	return passwords
}

// sourceDigest stands for what a module bakes, and for the addresses that its lists come
// from. A password has no part in it: a digest would let one be guessed.
func sourceDigest(p *module.Planner, m module.Module) string {
	public, private := splitSources(p)
	var text strings.Builder
	for _, job := range jobsOf(m, public) {
		text.WriteString(encoded(job.Input))
	}
	for _, job := range jobsOf(m, private) {
		for _, address := range regexp.MustCompile(urlPattern).FindAllString(encoded(job.Input), -1) {
			text.WriteString(regexp.MustCompile(loginPattern).ReplaceAllString(address, "://") + "\n")
		}
	}
	return module.Digest(text.String())
}
