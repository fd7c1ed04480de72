package uplink

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/discovery"
)

// Verdicts on a link.
const (
	OK      = "ok"
	Warning = "warning"
	Broken  = "broken"
	Skipped = "skipped"
)

// skewWorthNaming is well inside what the certificates tolerate.
const skewWorthNaming = 5 * time.Minute

// Finding is the verdict on one link of the chain from a node to its controller.
type Finding struct {
	Link    string `json:"link"`
	Verdict string `json:"verdict"`
	Code    string `json:"code"`
	Reason  string `json:"reason"`
}

// diagnosis holds a finding for each link, in order.
type diagnosis []Finding

// Untested returns the links to a controller, each skipped for the given reason.
func Untested(reason string) []Finding {
	var findings []Finding
	for _, link := range []string{"identity", "dns", "tcp", "tls", "clock", "token"} {
		findings = append(findings, Finding{Link: link, Verdict: Skipped, Reason: reason})
	}
	return findings
}

func (d diagnosis) set(link, verdict, code, reason string) {
	for i := range d {
		if d[i].Link == link {
			d[i] = Finding{Link: link, Verdict: verdict, Code: code, Reason: status.Printable(reason)}
		}
	}
}

func (d diagnosis) pass(link, reason string) { d.set(link, OK, "", reason) }

func (d diagnosis) fail(link string, err error) { d.set(link, Broken, tunnel.CodeOf(err), err.Error()) }

// Diagnose tests each link to the controllers in turn. It writes nothing, uses up
// no token, and leaves a running uplink's tunnel alone.
func Diagnose(ctx context.Context, options Options) []Finding {
	o := options.withDefaults()
	d := diagnosis(Untested("an earlier link is broken"))

	id, err := readIdentity(o.StateDir, o.InstanceID)
	switch newer := newerState(o.StateDir); {
	case err != nil:
		d.fail("identity", err)
		return d
	case newer != nil:
		d.set("identity", Warning, newer.Code, newer.Reason)
	case id != nil && id.Token != "":
		d.pass("identity", "the node has a key and a certificate")
	default:
		d.pass("identity", "the node has not joined yet")
	}
	if id == nil {
		if id, err = newIdentity(o.InstanceID); err != nil {
			d.fail("identity", err)
			return d
		}
	}

	dnsErr := o.diagnoseDNS(ctx, d, id)
	token, tokenErr := o.currentToken(id)
	round := o.round(id, token, readKnown(o.StateDir))
	if dnsErr != nil {
		round.Domain = "" // asked already, and its failure would hide the dials'
	}
	if tokenErr != nil {
		d.fail("token", tokenErr)
	}
	if dnsErr != nil && len(round.Fallbacks) == 0 {
		return d
	}
	found, err := round.Dial(ctx)
	if err != nil {
		d.blame(err, tokenErr != nil)
		return d
	}
	defer found.Conn.Close()
	if dnsErr != nil {
		d.set("dns", Warning, tunnel.CodeOf(dnsErr), dnsErr.Error()+"; a fallback address is in use")
	}
	d.pass("tcp", found.String())
	d.pass("tls", "its certificate is from the CA that the token names")

	welcome, err := greet(ctx, found, tunnel.Hello{Check: true, Token: token.Encode(), InstanceID: cmp.Or(o.InstanceID, id.InstanceID), BootID: o.BootID}, o.prover(id))
	d.compareClocks(o.Now(), welcome.Time)
	switch {
	case tunnel.CodeOf(err) == tunnel.CodeProofMissing && o.Prove == nil:
		d.set("token", Warning, tunnel.CodeProofMissing, fmt.Sprintf("token %s is valid, and the cloud has yet to vouch for this machine; only the daemon asks it to, and the tunnel's line says how that went", token.ID))
	case err != nil:
		d.fail("token", err)
	default:
		d.pass("token", fmt.Sprintf("token %s admits this machine as %s", token.ID, welcome.Node))
	}
	return d
}

func (o Options) diagnoseDNS(ctx context.Context, d diagnosis, id *identity) error {
	if o.Domain == "" {
		d.set("dns", Skipped, "", "no domain is configured")
		return nil
	}
	targets, err := discovery.LookupSRV(ctx, o.Resolver, o.Domain, id.preference())
	if err != nil {
		d.fail("dns", err)
		return err
	}
	d.pass("dns", strings.Join(targets, ", "))
	return nil
}

// blame puts a failed round down to the link at which it stopped.
func (d diagnosis) blame(err error, noToken bool) {
	switch code := tunnel.CodeOf(err); {
	case strings.HasPrefix(code, "dns_"):
		d.fail("dns", err)
	case code == discovery.CodeUnreachable || code == discovery.CodeProxy || code == discovery.CodeIngress:
		d.fail("tcp", err)
	case code == tunnel.CodeClockWrong:
		d.pass("tcp", "a controller answers")
		d.pass("tls", "its certificate is from the CA that the token names")
		d.fail("clock", err)
	case noToken:
		d.pass("tcp", "something answers")
		d.set("tls", Skipped, "", "without a token there is no CA to check against")
		d.set("clock", Skipped, "", "without a token there is no controller to compare with")
	default:
		d.pass("tcp", "something answers")
		d.fail("tls", err)
	}
}

func (d diagnosis) compareClocks(own, controller time.Time) {
	switch skew := own.Sub(controller).Abs(); {
	case controller.IsZero():
		d.pass("clock", "within the life of the controller's certificate")
	case skew > skewWorthNaming:
		d.set("clock", Warning, tunnel.CodeClockWrong, "differs from the controller's by "+status.Span(skew))
	default:
		d.pass("clock", "within "+status.Span(skew.Truncate(time.Second)+time.Second)+" of the controller's")
	}
}
