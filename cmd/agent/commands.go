package main

import "github.com/spf13/cobra"

func commands() []*cobra.Command {
	return []*cobra.Command{
		newRunCommand(),

		newStatusCommand(),
		newLogsCommand(),
		newAnalyzeCommand(),
		newDisksCommand(),
		newDoctorCommand(),
		newExplainCommand(),

		newApplyCommand(),
		newRetryCommand(),
		newSkipCommand(),
		newRemoteCommand(),

		newDrainCommand(),
		newResumeCommand(),

		newValidateCommand(),
		newPlanCommand(),
		newSchemaCommand(),
		newTryCommand(),
		newBakeCommand(),
		newSealCommand(),
		newWrapCommand(),

		newHoldCommand(),
		newTeardownCommand(),
		newSuperviseCommand(),
		newTakeOverCommand(),
		newHandBackCommand(),
	}
}
