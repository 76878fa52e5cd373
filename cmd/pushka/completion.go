package main

import (
	"fmt"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"

	"github.com/pushka-sidecar/pushka/internal/config"
)

// completionScripts have the shell run pushka with COMP_LINE set, so they never go out of date.
var completionScripts = map[string]string{
	"bash": "complete -C pushka pushka",
	"zsh":  "autoload -U +X bashcompinit && bashcompinit\ncomplete -C pushka pushka",
	"fish": `complete -c pushka -f -a '(env COMP_LINE=(commandline -cp) pushka)'`,
}

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

func (completionCmd) Help() string {
	return `Add eval "$(pushka completion bash)" to ~/.bashrc, the same with zsh to ~/.zshrc after compinit, ` +
		`or pushka completion fish | source to config.fish.`
}

func (c completionCmd) Run() error {
	_, err := fmt.Println(completionScripts[c.Shell])
	return err
}

// answerShell prints the completions and exits, if it is a shell that asks for them.
func answerShell(parser *kong.Kong) {
	kongplete.Complete(parser,
		kongplete.WithPredictor("file", complete.PredictFiles("*")),
		kongplete.WithPredictor("mode", complete.PredictSet(config.ModeSingle, config.ModeBatch, config.ModeStream)),
	)
}
