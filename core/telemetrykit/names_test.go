package telemetrykit_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/telemetrykit"
)

func TestLabels(t *testing.T) {
	for name, want := range map[string]string{
		`<b>a "b" \ .* é`: `<b>a "b" \ .* é`,
		"\x1b[2J\n":       `"\x1b[2J\n"`,
		`"\x1b[2J\n"`:     `"\"\\x1b[2J\\n\""`,
		"\u202e":          `"\u202e"`,
		"\xff":            `"\xff"`,
		"a`b":             `"a\x60b"`,
		"(other)":         `"(other)"`,
		"":                `""`,
	} {
		if got := telemetrykit.Label(name); got != want {
			t.Errorf("%q has the label %s, want %s", name, got, want)
		}
	}
}

func TestFailingNamesHaveRoomOfTheirOwn(t *testing.T) {
	r := newRig(t)
	r.wantLine(breaker.Topic("a"), false, "a")
	r.wantLine(breaker.Topic("b"), true, "b")
	r.wantLine(breaker.Topic("c"), false, "(other)")
	r.wantLine(breaker.Topic("c"), true, "c")
	r.wantLine(breaker.Topic("c"), false, "c")
	r.wantLine(breaker.Topic("d"), true, "d")
	r.wantLine(breaker.Topic("e"), true, "(other)")
	r.wantLine(breaker.Dependency("e"), false, "e")
}

func TestIdleAndRecoveredNamesMakeRoomAfterAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for _, name := range []string{"busy", "idle", "failing", "recovered"} {
			r.Line(breaker.Topic(name), true)
		}
		for minute := range 61 {
			if len(r.retired) > 0 {
				t.Fatalf("%q were retired after %d minutes", r.retired, minute)
			}
			r.Line(breaker.Topic("busy"), false)
			r.Line(breaker.Topic("failing"), true)
			r.Line(breaker.Topic("recovered"), false)
			r.Read()
			time.Sleep(time.Minute)
		}
		if slices.Sort(r.retired); !slices.Equal(r.retired, []string{"idle", "recovered"}) {
			t.Errorf("%q were retired", r.retired)
		}
		r.wantLine(breaker.Topic("new"), false, "new")
		r.wantLine(breaker.Topic("recovered"), false, "(other)")
	})
}

func TestNegativeSettingsAreRefused(t *testing.T) {
	_, err := telemetrykit.New(telemetrykit.Config[string]{MaxNames: -1, Timeout: -1})
	if err == nil || !strings.Contains(err.Error(), "MaxNames") || !strings.Contains(err.Error(), "Timeout") {
		t.Errorf("got %v", err)
	}
}
