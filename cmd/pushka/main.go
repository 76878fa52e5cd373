// Command pushka is a sidecar that pushes Kafka records to the app beside it, and the tools to operate it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"reflect"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

// commands is the command line. Each command has a file of its own, and a method
// Run(context.Context, *slog.Logger) error.
type commands struct {
	logging

	Run  runCmd  `cmd:"" help:"Run the sidecar."`
	Demo demoCmd `cmd:"" help:"See it work, with an embedded broker and sample orders."`

	Check  checkCmd  `cmd:"" help:"Try what a start would need, and say where it would begin."`
	Lag    lagCmd    `cmd:"" help:"Show how far a consumer group is behind."`
	Seek   seekCmd   `cmd:"" help:"Move a group to an offset or a time, running or not."`
	Pause  pauseCmd  `cmd:"" help:"Stop delivery across a group, until resume."`
	Resume resumeCmd `cmd:"" help:"Let a paused group go on."`
	Status statusCmd `cmd:"" help:"Show what a running sidecar is doing, and why it lags."`
	Skip   skipCmd   `cmd:"" help:"Dead-letter a stuck record or key now, or give it up."`
	Drain  drainCmd  `cmd:"" help:"Make a running sidecar finish its calls and leave its groups."`
	DLQ    dlqCmd    `cmd:"" name:"dlq" help:"List, show and redrive dead letters."`

	Produce produceCmd `cmd:"" help:"Write records from standard input to a topic."`

	Version    versionCmd    `cmd:"" help:"Print the version."`
	Completion completionCmd `cmd:"" help:"Print the script that completes commands and flags in a shell."`
}

// Exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
)

// usageError marks a mistake in the command line or the configuration.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	dropPointerChecks()
	if err := execute(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "pushka:", inert(err.Error()))
		if errors.As(err, new(usageError)) {
			os.Exit(exitUsage)
		}
		os.Exit(exitFailure)
	}
}

func newParser(cli *commands) *kong.Kong {
	return kong.Must(cli,
		kong.Name("pushka"),
		kong.Description("Pushes Kafka records to your app over gRPC or HTTP, in key order. To see it work: pushka demo"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.NamedMapper("word", kong.MapperFunc(readWord)),
		kong.TypeMapper(reflect.TypeFor[time.Duration](), kong.MapperFunc(readDuration)),
		// For values such as the -1h of seek --to.
		kong.WithHyphenPrefixedParameters(true),
	)
}

func execute(args []string) error {
	var cli commands
	parser := newParser(&cli)
	if line := lineToComplete(); line != "" {
		for _, choice := range completions(parser.Model.Node, line) {
			fmt.Println(choice)
		}
		return nil
	}
	switch {
	case len(args) == 0:
		parser.Stdout, parser.Exit = os.Stderr, func(int) { os.Exit(exitUsage) }
		args = []string{"--help"}
	case args[0] == "help":
		args = append(args[1:], "--help")
	case args[0] == "--version":
		args[0] = "version"
	}
	command, err := parser.Parse(args)
	if err != nil {
		return usagef("%w\nSee pushka --help, or pushka COMMAND --help.", err)
	}
	log := cli.logger(os.Stderr)
	slog.SetDefault(log)

	ctx, stop := untilSignal(log)
	defer stop()
	command.BindTo(ctx, (*context.Context)(nil))
	return command.Run(log, cli.logging)
}

// untilSignal returns a context that ends at the first SIGINT, SIGTERM or SIGHUP. A second one ends the process.
func untilSignal(log *slog.Logger) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	// A terminal that closes should cost no repeats. Notify would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		first, ok := <-signals
		if !ok {
			return
		}
		cancel()
		began := time.Now()
		for next := range signals {
			// Supervisors such as timeout(1) signal both the process and its group, which is one request.
			if next != first || time.Since(began) > 250*time.Millisecond {
				log.Warn("second signal: stopping at once; what is not committed will be delivered again")
				os.Exit(exitFailure)
			}
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		<-done
		cancel()
	}
}
