package agent

import (
	"fmt"
	"slices"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// warningList is changed only under the tracker's lock.
type warningList []status.Warning

// warningScope is the warnings of one setup, which are shown while it is in force.
type warningScope struct {
	tracker *tracker
	list    *warningList
}

func (t *tracker) scoped(list *warningList) warningScope { return warningScope{t, list} }

func (s warningScope) warn(warning status.Warning) {
	s.tracker.update(func(*facts) {
		if len(*s.list) <= 10*maxWarnings && !slices.Contains(*s.list, warning) {
			*s.list = append(*s.list, warning)
		}
	})
}

// withdraw takes back a warning whose cause has gone.
func (s warningScope) withdraw(warning status.Warning) {
	s.tracker.update(func(*facts) {
		*s.list = slices.DeleteFunc(*s.list, func(w status.Warning) bool { return w == warning })
	})
}

// show returns the first error, and makes warnings of all else.
func (s warningScope) show(findings userdata.Findings) (problem cause) {
	for _, finding := range findings {
		if finding.Severity == userdata.Error && !problem.isSet() {
			problem = cause{"config_invalid", "the user-data was not applied: " + finding.Text()}
		} else {
			s.warn(status.Warning{Code: finding.Code, Message: finding.Text()})
		}
	}
	return problem
}

// warn adds a warning that lasts as long as the daemon.
func (t *tracker) warn(warning status.Warning) { t.scoped(&t.facts.warnings).warn(warning) }

func (t *tracker) warnf(code, format string, args ...any) {
	t.warn(status.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
}

// warnWhile shows the outcome of work that is repeated: an error replaces the
// warnings with this code, and nil takes them back.
func (t *tracker) warnWhile(err error, code, consequence string) {
	t.update(func(f *facts) {
		f.warnings = slices.DeleteFunc(f.warnings, func(w status.Warning) bool { return w.Code == code })
		if err != nil {
			f.warnings = append(f.warnings, status.Warning{Code: code, Message: withDetail(consequence, err.Error())})
		}
	})
}
