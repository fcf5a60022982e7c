package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestASetupHasNoTextThatCouldBeASecret(t *testing.T) {
	c, err := resolve(t, "max_concurrent: 4\nlet_sleep: yes\notlp_endpoint: https://me:s3cret@host/s3cret\n"+
		"upstreams:\n- {name: gpu, url: 'http://host:1/s3cret', limit: 2, key_file: s3cret}\n"+
		"keys:\n- {name: a, hash: "+strings.Repeat("5ec2e7", 10)+"0000}\n")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range settingsOf(&c) {
		if s.value.Kind() == reflect.String && s.value.IsZero() && s.tag.Get("placeholder") != "NAME" {
			s.value.SetString("s3cret")
		}
	}
	setup := c.Setup()
	if text := fmt.Sprint(setup); strings.Contains(text, "s3cret") || strings.Contains(text, "5ec2e7") {
		t.Errorf("got %s", text)
	}
	if setup["max_concurrent"] != "4" || setup["let_sleep"] != "true" || setup["upstream gpu"] != "host:1 with limit 2" {
		t.Errorf("got %v", setup)
	}
}

func TestLastMonthIsWholeByDefault(t *testing.T) {
	for first := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC); first.Year() < 2029; first = first.AddDate(0, 1, 0) {
		// The hour is for the end of summer time.
		if needed := first.AddDate(0, 2, 0).Sub(first) + time.Hour; Default().HistoryMaxAge < needed {
			t.Errorf("%s needs %s", first.Month(), needed)
		}
	}
}

func TestAMistakeInAPriceNamesTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"- {input: $1}":            `line 2: input: "$1" is not a number`,
		"- input: 0,5":             "with a point",
		"- {output: -1}":           "not a number from 0",
		"- {output: NaN}":          "not a number from 0",
		"- {model: a}":             "line 2: prices: give input or output",
		"- {cached: 1, output: 1}": "cached needs input",
		"- {model: a*, input: 1}":  "whole name",
		"- {model: a, input: 1}\n- {model: 'A:latest', input: 2}": `line 3: prices: "A:latest" already has a price`,
	} {
		if _, err := resolve(t, "prices:\n"+text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
