package report

import (
	"slices"

	"github.com/landfall-agent/landfall/internal/mask"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// shortestSecret keeps a value such as "1" from blotting out the whole log.
const shortestSecret = 8

// redact hides the credentials that the configuration is known to hold. Only a
// step's last lines can contain one, since the rest of the status holds no secret.
func redact(text string, config *userdata.Config) string {
	coderToken, _ := readToken(config.Landfall.Coder) // the sender warns of a file that is missing
	secrets := []string{coderToken, config.Landfall.Controller.Token}
	for _, r := range config.Reporting {
		secrets = append(secrets, r.ConsumerSecret, r.TokenSecret)
	}
	return mask.Text(text, slices.DeleteFunc(secrets, func(secret string) bool { return len(secret) < shortestSecret }))
}
