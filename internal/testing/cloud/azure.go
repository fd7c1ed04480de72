package cloud

import (
	"encoding/base64"
	"encoding/xml"
	"net/http"
	"strings"
)

// Wireserver is where Azure takes the provisioning report.
const Wireserver = "168.63.129.16"

// AzureUser is the administrator that Azure is asked to create.
const AzureUser = "azadmin"

// Azure imitates the instance metadata service and the wireserver.
func Azure(i Instance) *Cloud {
	c := &Cloud{
		Name: "azure", InstanceID: uuidOf(i), Addresses: []string{linkLocal, Wireserver},
		DMI: map[string]string{
			"sys_vendor": "Microsoft Corporation", "chassis_asset_tag": "7783-7084-3265-9085-8269-3286-77",
			"product_uuid": strings.ToUpper(uuidOf(i)),
		},
	}
	imds := guard(pages{"/metadata/instance": azureDocument(i)}, func(r *http.Request) int {
		if r.Header.Get("Metadata") != "true" || r.URL.Query().Get("api-version") == "" {
			return http.StatusBadRequest
		}
		return 0
	})
	wireserver := http.NewServeMux()
	wireserver.HandleFunc("GET /machine/", azureGoalState)
	wireserver.HandleFunc("POST /machine", c.takeReport)
	mux := http.NewServeMux()
	mux.Handle(linkLocal+"/", imds)
	mux.Handle(Wireserver+"/", needHeader(wireserver, "x-ms-version", "2012-11-30", http.StatusBadRequest))
	c.handler = mux
	return c
}

func azureDocument(i Instance) string {
	var nics []object
	for _, nic := range i.NICs {
		var addresses []object
		for _, address := range nic.Addresses {
			addresses = append(addresses, object{"privateIpAddress": address, "publicIpAddress": ""})
		}
		nics = append(nics, object{
			"macAddress": strings.ToUpper(strings.ReplaceAll(nic.MAC, ":", "")),
			"ipv4":       object{"ipAddress": addresses, "subnet": []object{{"address": nic.inSubnet("0"), "prefix": "24"}}},
			"ipv6":       object{"ipAddress": []object{}},
		})
	}
	return asJSON(object{
		"compute": object{
			"vmId": uuidOf(i), "name": i.Hostname, "location": "westeurope", "zone": "2",
			"osProfile":  object{"adminUsername": AzureUser, "computerName": i.Hostname, "disablePasswordAuthentication": "true"},
			"publicKeys": []object{{"keyData": i.Key + "\r\n", "path": "/home/" + AzureUser + "/.ssh/authorized_keys"}},
			"userData":   base64.StdEncoding.EncodeToString([]byte(i.UserData)),
		},
		"network": object{"interface": nics},
	})
}

func azureGoalState(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get("comp") != "goalstate" {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_, _ = w.Write([]byte(`<?xml version="1.0" encoding="utf-8"?>
<GoalState xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
  <Version>2012-11-30</Version><Incarnation>7</Incarnation>
  <Container><ContainerId>container-1</ContainerId>
    <RoleInstanceList><RoleInstance><InstanceId>role-1._vm</InstanceId><State>Started</State></RoleInstance></RoleInstanceList>
  </Container>
</GoalState>`))
}

func (c *Cloud) takeReport(w http.ResponseWriter, r *http.Request) {
	var report struct {
		XMLName              xml.Name `xml:"Health"`
		GoalStateIncarnation string
		Container            struct {
			ID    string `xml:"ContainerId"`
			Roles []struct {
				ID     string `xml:"InstanceId"`
				Health struct {
					State   string
					Details struct{ SubStatus string }
				}
			} `xml:"RoleInstanceList>Role"`
		}
	}
	err := xml.NewDecoder(r.Body).Decode(&report)
	roles := report.Container.Roles
	switch {
	case err != nil || len(roles) != 1 || r.URL.Query().Get("comp") != "health" || !strings.HasPrefix(r.Header.Get("Content-Type"), "text/xml"):
		w.WriteHeader(http.StatusBadRequest)
	case report.GoalStateIncarnation != "7" || report.Container.ID != "container-1" || roles[0].ID != "role-1._vm":
		w.WriteHeader(http.StatusGone)
	default:
		c.mu.Lock()
		defer c.mu.Unlock()
		c.reports = append(c.reports, strings.TrimSpace(roles[0].Health.State+" "+roles[0].Health.Details.SubStatus))
	}
}

// OVF returns the ovf-env.xml of a provisioning disc.
func OVF(hostname, password, customData string) string {
	return `<?xml version="1.0" encoding="utf-8"?>
<ns0:Environment xmlns:ns0="http://schemas.dmtf.org/ovf/environment/1" xmlns:ns1="http://schemas.microsoft.com/windowsazure">
  <ns1:ProvisioningSection><ns1:Version>1.0</ns1:Version>
    <ns1:LinuxProvisioningConfigurationSet>
      <ns1:ConfigurationSetType>LinuxProvisioningConfiguration</ns1:ConfigurationSetType>
      <ns1:HostName>` + hostname + `</ns1:HostName>
      <ns1:UserName>` + AzureUser + `</ns1:UserName>
      <ns1:UserPassword>` + password + `</ns1:UserPassword>
      <ns1:CustomData>` + base64.StdEncoding.EncodeToString([]byte(customData)) + `</ns1:CustomData>
      <ns1:DisableSshPasswordAuthentication>false</ns1:DisableSshPasswordAuthentication>
    </ns1:LinuxProvisioningConfigurationSet>
  </ns1:ProvisioningSection>
</ns0:Environment>`
}
