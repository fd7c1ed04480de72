package main

import "github.com/spf13/cobra"

func commands() []*cobra.Command {
	return []*cobra.Command{
		newRunCommand(),

		newStatusCommand(),
		newLogsCommand(),
		newDisksCommand(),
		newDoctorCommand(),

		newRetryCommand(),
		newSkipCommand(),

		newDrainCommand(),
		newResumeCommand(),

		newValidateCommand(),
		newPlanCommand(),
		newSchemaCommand(),
		newTryCommand(),
		newSealCommand(),
		newWrapCommand(),

		newHoldCommand(),
		newTeardownCommand(),
		newSuperviseCommand(),
		newRemoteCommand(),
		newTakeOverCommand(),
		newHandBackCommand(),
	}
}
