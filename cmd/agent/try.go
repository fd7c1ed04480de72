package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/image/rehearsal"
	"github.com/landfall-agent/landfall/internal/status"
)

// exitInterrupted is what a shell gives for a command that Ctrl-C ended.
const exitInterrupted = 130

type tryFlags struct {
	rehearsal.Options
	shell, asJSON bool
	timeout       time.Duration
}

func newTryCommand() *cobra.Command {
	var flags tryFlags
	command := &cobra.Command{
		Use:   "try FILE (--root DIR | --image FILE)",
		Short: "Boot user-data in a throwaway container",
		Long: `Boot user-data with this agent in a throwaway systemd-nspawn container, with a
scratch disk for each volume. The root filesystem is never written to, and need not
have Landfall installed. The container cannot open the host's disks, has no network
unless asked, and never joins a controller. It needs root.

The exit code is that of "agent status", or 130 after Ctrl-C.`,
		Example: "  agent try user-data.yaml --root /var/lib/machines/debian\n" +
			"  agent try user-data.yaml --image debian-13.qcow2 --network --shell",
		Args:    cobra.ExactArgs(1),
		PreRunE: checkRootOrImage,
		RunE: func(command *cobra.Command, args []string) (err error) {
			if _, flags.UserData, err = readUserDataArgument(command, args[0]); err != nil {
				return err
			}
			if os.Geteuid() != 0 {
				return errors.New("starting a container needs root: run this with sudo, or use agent validate and agent plan, which do not")
			}
			flags.Progress = command.ErrOrStderr()
			return try(command, flags)
		},
	}
	command.Flags().StringVar(&flags.Root, "root", "", "boot the root filesystem in this `directory`, which must have systemd")
	command.Flags().StringVar(&flags.Image, "image", "", "boot the root filesystem of this raw or qcow2 image `file`, with or without partitions")
	command.Flags().BoolVar(&flags.Network, "network", false, "share the host's network, as packages and downloads need; the container cannot change its settings, and runs no sshd")
	command.Flags().BoolVar(&flags.shell, "shell", false, "open a shell in the container once the boot has settled")
	command.Flags().BoolVar(&flags.asJSON, "json", false, "print the status as JSON")
	command.Flags().DurationVar(&flags.timeout, "timeout", 0, "stop waiting after this long (default: at landfall.deadline)")
	return command
}

func checkRootOrImage(command *cobra.Command, _ []string) error {
	if given := command.Flags().Changed; given("root") == given("image") {
		return errors.New("give either --root with a directory, or --image with a disk image")
	}
	// What is missing or unreadable is reported by whoever opens it.
	for flag, wantsDirectory := range map[string]bool{"root": true, "image": false} {
		path := command.Flag(flag).Value.String()
		switch info, _ := os.Stat(path); {
		case info == nil || info.IsDir() == wantsDirectory:
		case wantsDirectory:
			return fmt.Errorf("%s is not a directory; give a disk image with --image", path)
		default:
			return fmt.Errorf("%s is a directory; give it with --root", path)
		}
	}
	return nil
}

func try(command *cobra.Command, flags tryFlags) (err error) {
	ended, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	// Ctrl-C ends the wait. In the shell it belongs to the shell.
	interrupted, stop := signal.NotifyContext(ended, os.Interrupt)
	defer stop()

	machine, err := rehearsal.Start(interrupted, flags.Options)
	if err != nil {
		return orInterrupted(interrupted, err)
	}
	code, err := machine.Wait(interrupted, flags.timeout, flags.asJSON, command.OutOrStdout())
	err = orInterrupted(interrupted, err)
	if err == nil && flags.shell {
		err = machine.Shell(ended)
	}
	if closeErr := machine.Close(); closeErr != nil {
		return closeErr
	}
	if err == nil && code != status.ExitReady {
		return exitCode(code)
	}
	return err
}

func orInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return exitCode(exitInterrupted)
	}
	return err
}
