package registry

import (
	"context"
	"strconv"
	"strings"
	"sync"
)

const (
	// minMasked keeps a value such as "1" from blotting out the whole log.
	minMasked = 4
	// minMaskedLine does the same for the lines of a value that has several.
	minMaskedLine = 8
	masked        = "***"
	withheld      = "(withheld, since the secrets cannot be read to mask them)"
)

// masks has the texts that no audit line may hold, as of a revision of the secrets.
type masks struct {
	mu       sync.Mutex
	revision int64
	texts    []string
}

// masker returns a function that takes the values of all secrets out of an operator's text.
func (ss *Secrets) masker(ctx context.Context) func(string) string {
	// The operation may be over, and its audit line is due all the same.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), databaseTimeout)
	defer cancel()
	texts, err := ss.currentMasks(ctx)
	return func(text string) string {
		if err != nil && text != "" {
			return withheld
		}
		return mask(text, texts)
	}
}

func (ss *Secrets) currentMasks(ctx context.Context) ([]string, error) {
	// Asked each time, since another replica may have just set the value.
	sealing, err := ss.store.Sealing(ctx)
	if err != nil {
		return nil, err
	}
	m := &ss.masks
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.revision == sealing.Revision {
		return m.texts, nil
	}
	secrets, err := ss.store.Secrets(ctx)
	if err != nil || len(secrets) == 0 {
		return nil, err
	}
	key, err := SealingKey(ss.options.SecretKeyFile, sealing.KeyID)
	if err != nil {
		return nil, err
	}
	m.revision, m.texts = sealing.Revision, nil
	for i := range secrets {
		value, _ := OpenSecret(key, &secrets[i]) // a damaged one is held no more
		m.texts = append(m.texts, formsOf(string(value))...)
	}
	return m.texts, nil
}

// formsOf returns a value as it comes out of a shell, with quotes and without, as an error quotes it, and its lines.
func formsOf(value string) (forms []string) {
	if value = strings.TrimSpace(value); len(value) < minMasked {
		return nil
	}
	forms = append(forms, value)
	if split := strings.Join(strings.Fields(value), " "); split != value {
		forms = append(forms, split)
	}
	if quoted := strconv.Quote(value); len(quoted) > len(value)+2 {
		forms = append(forms, quoted[1:len(quoted)-1])
	}
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= minMaskedLine && line != value {
			forms = append(forms, line)
		}
	}
	return forms
}

// mask leaves no part of any of the values, even where they overlap.
func mask(text string, values []string) string {
	hidden := make([]bool, len(text))
	for _, value := range values {
		for from, done := 0, 0; ; from++ {
			found := strings.Index(text[from:], value)
			if found < 0 {
				break
			}
			from += found
			for done = max(done, from); done < from+len(value); done++ {
				hidden[done] = true
			}
		}
	}
	var out strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString(masked)
		}
	}
	return out.String()
}
