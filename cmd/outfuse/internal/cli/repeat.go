package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// listKind is what the help calls a value of several items with commas between them.
const listKind = "LIST"

// watchRepeats keeps any flag of cmd, or of a command below it, from being ignored. Left to itself,
// pflag keeps the last value, so that "--store A --store B" would never look at A.
// A list adds up instead, and [refuseRepeats] catches any other flag that is given twice.
func watchRepeats(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if _, addsUpByItself := flag.Value.(pflag.SliceValue); addsUpByItself {
			return
		}
		if kind, _ := pflag.UnquoteUsage(flag); kind == listKind {
			flag.Value = &listValue{Value: flag.Value}
		} else {
			flag.Value = &singleValue{Value: flag.Value}
		}
	})
	for _, sub := range cmd.Commands() {
		watchRepeats(sub)
	}
}

// refuseRepeats names the flag and neither value, since those may be secrets.
func refuseRepeats(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if single, ok := flag.Value.(*singleValue); ok && single.times > 1 {
			err = fmt.Errorf("--%s is given %d times, but takes one value", flag.Name, single.times)
		}
	})
	return err
}

// singleValue only counts, and doesn't refuse, because shell completion parses the command line twice.
type singleValue struct {
	pflag.Value
	times int
}

func (v *singleValue) Set(text string) error {
	v.times++
	return v.Value.Set(text)
}

// listValue gives its flag all the values so far, as one list.
type listValue struct {
	pflag.Value
	given []string
}

func (v *listValue) Set(text string) error {
	v.given = append(v.given, text)
	return v.Value.Set(strings.Join(v.given, ","))
}
