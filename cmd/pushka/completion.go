package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"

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

// lineToComplete returns the command line up to the cursor, or "" unless a shell asks for completions.
func lineToComplete() string {
	line := []rune(os.Getenv("COMP_LINE"))
	if cursor, err := strconv.Atoi(os.Getenv("COMP_POINT")); err == nil && cursor >= 0 && cursor < len(line) {
		line = line[:cursor]
	}
	return string(line)
}

// completions returns what the last word of line could become.
func completions(root *kong.Node, line string) []string {
	start := strings.LastIndexAny(line, " \t") + 1
	words, partial := strings.Fields(line[:start]), line[start:]
	if flag, value, found := strings.Cut(partial, "="); found && strings.HasPrefix(flag, "-") {
		// To bash, the value of --flag=value is a word of its own.
		words, partial = append(words, flag), value
	}
	at := place{command: root}
	for _, word := range words[min(1, len(words)):] {
		at.advance(word)
	}
	return slices.DeleteFunc(at.choices(partial), func(choice string) bool { return !strings.HasPrefix(choice, partial) })
}

// A place is where some words of a command line lead.
type place struct {
	command *kong.Node
	// arguments counts the command's positional arguments so far.
	arguments int
	// awaiting is the flag whose value comes next, if any.
	awaiting *kong.Flag
}

func (p *place) advance(word string) {
	child := slices.IndexFunc(p.command.Children, func(child *kong.Node) bool { return child.Name == word })
	switch {
	case p.awaiting != nil:
		p.awaiting = nil
	case strings.HasPrefix(word, "-"):
		for _, flag := range p.flags() {
			if !flag.IsBool() && slices.Contains(spellings(flag), word) {
				p.awaiting = flag
			}
		}
	case child >= 0:
		p.command = p.command.Children[child]
	default:
		p.arguments++
	}
}

func (p *place) choices(partial string) (choices []string) {
	switch {
	case p.awaiting != nil:
		return valueChoices(p.awaiting.Value, partial)
	case strings.HasPrefix(partial, "-"):
		for _, flag := range p.flags() {
			choices = append(choices, spellings(flag)...)
		}
	case p.arguments < len(p.command.Positional):
		return valueChoices(p.command.Positional[p.arguments], partial)
	default:
		for _, child := range p.command.Children {
			if !child.Hidden {
				choices = append(choices, child.Name)
			}
		}
	}
	return choices
}

// flags returns the visible flags of the command and of those above it.
func (p *place) flags() []*kong.Flag { return slices.Concat(p.command.AllFlags(true)...) }

func spellings(flag *kong.Flag) []string {
	if flag.Short == 0 {
		return []string{"--" + flag.Name}
	}
	return []string{"--" + flag.Name, "-" + string(flag.Short)}
}

// valueChoices follows the value's predictor tag, or else its enum.
func valueChoices(value *kong.Value, partial string) []string {
	switch predictor := value.Tag.Get("predictor"); {
	case predictor == "file":
		return filesBeside(partial)
	case predictor == "mode":
		return []string{config.ModeSingle, config.ModeBatch, config.ModeStream}
	case value.Enum != "":
		return value.EnumSlice()
	}
	return nil
}

// filesBeside lists the folder that partial leads into. A folder comes as "name/" and "name/.",
// since a shell would put a space after a lone choice, and so end the path there.
func filesBeside(partial string) (paths []string) {
	folder, _ := filepath.Split(partial)
	entries, _ := os.ReadDir(filepath.Clean(folder)) // a folder that cannot be read offers nothing
	for _, entry := range entries {
		path := folder + entry.Name()
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			paths = append(paths, path+"/", path+"/.")
		} else {
			paths = append(paths, path)
		}
	}
	return paths
}
