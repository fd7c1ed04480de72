package cloud

import (
	"net/http"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/vouch/vouchtest"
)

// Vouch makes EC2, GCE or Azure sign for its instance, as one of the given account, project
// or subscription. It must be called before the first request, and returns c.
func (c *Cloud) Vouch(signer *vouchtest.Signer, account string) *Cloud {
	machine := vouchtest.Machine{Account: account, ID: c.InstanceID, Started: time.Now()}
	switch c.Name {
	case "ec2":
		session := c.handler.(*tokens)
		session.next = withRoute(session.next, "/latest/dynamic/instance-identity/rsa2048", pages{
			"/latest/dynamic/instance-identity/rsa2048": signer.EC2(machine),
		})
	case "gce":
		identity := needHeader(gceIdentity(signer, machine), "Metadata-Flavor", "Google", http.StatusForbidden)
		c.handler = withRoute(c.handler, gceBase+"instance/service-accounts/default/identity", identity)
	case "azure":
		attested := needHeader(azureAttested(signer, machine), "Metadata", "true", http.StatusBadRequest)
		c.handler = withRoute(c.handler, "/metadata/attested/document", attested)
	default:
		panic(c.Name + " signs nothing")
	}
	return c
}

func withRoute(others http.Handler, path string, handler http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", others)
	mux.Handle("GET "+path, handler)
	return mux
}

func gceIdentity(signer *vouchtest.Signer, machine vouchtest.Machine) reply {
	return func(r *http.Request) (int, string) {
		query := r.URL.Query()
		if query.Get("audience") == "" {
			return http.StatusBadRequest, "non-empty audience parameter required"
		}
		claims := vouchtest.GCEClaims(machine, query.Get("audience"), time.Now())
		if query.Get("format") != "full" {
			delete(claims, "google")
		}
		return http.StatusOK, signer.JWT(claims)
	}
}

func azureAttested(signer *vouchtest.Signer, machine vouchtest.Machine) reply {
	return func(r *http.Request) (int, string) {
		query := r.URL.Query()
		if query.Get("api-version") != "2025-04-07" || len(query.Get("nonce")) > 32 {
			return http.StatusBadRequest, asJSON(object{"error": "Bad request. api-version or nonce is invalid."})
		}
		return http.StatusOK, asJSON(object{"encoding": "pkcs7", "signature": signer.Azure(machine, query.Get("nonce"), time.Now())})
	}
}
