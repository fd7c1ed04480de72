package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/explain"
)

func newExplainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "explain [CODE...]",
		Short: "Say what a code means, and how to cure it",
		Long: `Say what a code means, and how to cure it. Without a code, list them all. The command
needs neither root nor the daemon, and exits 1 if there is no such code.`,
		Example: "  agent explain device_missing",
		RunE: func(command *cobra.Command, codes []string) error {
			if len(codes) == 0 {
				return listCodes(command.OutOrStdout())
			}
			var paragraphs []string
			var unknown error
			for _, code := range codes {
				entry, err := explain.Find(code)
				if err != nil {
					unknown = errors.Join(unknown, err)
					continue
				}
				paragraphs = append(paragraphs, fmt.Sprintf("%s\n  Meaning: %s\n  Cure:    %s\n", entry.Code, entry.Meaning, cmp.Or(entry.Cure, explain.NoCure)))
			}
			_, err := io.WriteString(command.OutOrStdout(), strings.Join(paragraphs, "\n"))
			return errors.Join(unknown, err)
		},
	}
}

func listCodes(out io.Writer) error {
	var list strings.Builder
	var topic string
	for _, entry := range explain.All() {
		if entry.Topic != topic {
			topic = entry.Topic
			fmt.Fprintf(&list, "\n%s:\n", topic)
		}
		fmt.Fprintf(&list, "  %-24s  %s\n", entry.Code, entry.Meaning)
	}
	_, err := io.WriteString(out, strings.TrimPrefix(list.String(), "\n"))
	return err
}
