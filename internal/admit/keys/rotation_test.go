package keys

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func rotate(t *testing.T, dir, name, secret string, overlap time.Duration) {
	t.Helper()
	_, err := Rotate(dir, name, Hash(secret), overlap, nil)
	must(t, err)
}

func TestRotationKeepsTheKeyAndEndsTheOldSecretLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		ring := open(t, dir, Entry{Name: "a", TokensPerDay: 100, MaxConcurrent: 1})
		defer ring.Close()
		key := identify(t, ring, "a")
		done, err := key.Admit()
		must(t, err)

		rotate(t, dir, "A", "second", time.Hour)
		time.Sleep(time.Hour - time.Second)
		identify(t, ring, "a")
		_, err = identify(t, ring, "second").Admit()
		expectRefusal(t, err, "concurrency_limit_exceeded", time.Second)
		time.Sleep(time.Second)
		_, err = ring.Identify("a")
		expectRefusal(t, err, "expired_api_key", 0)

		rotate(t, dir, "a", "third", 0)
		time.Sleep(2 * time.Second)
		_, err = ring.Identify("second")
		expectRefusal(t, err, "expired_api_key", 0)
		if key.Lifetime().Err() != nil {
			t.Error("the open request was ended")
		}
		done(100, false)
		if identify(t, ring, "third").CheckBudget() == nil {
			t.Error("the new secret has a budget of its own")
		}

		rotate(t, dir, "a", "fourth", time.Hour)
		must(t, Revoke(dir, "a"))
		time.Sleep(2 * time.Second)
		for _, secret := range []string{"third", "fourth"} {
			_, err = ring.Identify(secret)
			expectRefusal(t, err, "invalid_api_key", 0)
		}
	})
}

func TestTheFirstReleaseReadsARotatedKeyWithLabels(t *testing.T) {
	dir, name := t.TempDir(), "x"+strings.Repeat("é", 31)
	must(t, Add(dir, Entry{Name: name, Hash: Hash("old"), TokensPerDay: 5, Labels: Labels{"Team": " search "}}))
	rotate(t, dir, name, "new", time.Hour)

	var released struct {
		Version int
		Keys    []struct {
			Name, Hash, Role string
			Created, Expires time.Time
			TokensPerDay     int64 `json:"tokens_per_day"`
		}
	}
	content, err := os.ReadFile(filepath.Join(dir, FileName))
	must(t, err)
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	must(t, decoder.Decode(&released))
	if old := released.Keys[1]; old.Hash != Hash("old") || old.Expires.IsZero() || old.TokensPerDay != 5 || len(old.Name) > 64 {
		t.Errorf("it would find %+v", released)
	}
	entries, err := List(dir)
	if err != nil || len(entries) != 1 || entries[0].PreviousHash != Hash("old") || entries[0].Labels.String() != "team=search" {
		t.Errorf("got %+v, %v", entries, err)
	}
}

func TestLabelsOutlastARevocationButNotANewKey(t *testing.T) {
	dir := t.TempDir()
	must(t, Add(dir, Entry{Name: "a", Hash: Hash("a"), Labels: Labels{"team": "x", "site": "y"}}))
	must(t, Change(dir, "a", func(e *Entry) { e.Labels = e.Labels.With(Labels{"SITE": ""}) }))
	must(t, Revoke(dir, "a"))
	if labels, err := ReadLabels(dir); labels["a"].String() != "team=x" {
		t.Errorf("after a revocation: %v, %v", labels, err)
	}
	must(t, Add(dir, Entry{Name: "a", Hash: Hash("b")}))
	if labels, err := ReadLabels(dir); err != nil || len(labels) != 0 {
		t.Errorf("for a new key: %v, %v", labels, err)
	}
	for _, bad := range []Labels{{"a b": "x"}, {"team": "\x1b[2J"}, {"team": strings.Repeat("x", 65)}} {
		if Change(dir, "a", func(e *Entry) { e.Labels = bad }) == nil {
			t.Errorf("%q was taken", bad)
		}
	}
	must(t, os.WriteFile(filepath.Join(dir, labelsFileName), []byte("{"), 0o600))
	ring := open(t, dir)
	defer ring.Close()
	identify(t, ring, "b")
}

func TestASecretThatCannotBeDeliveredIsNotStored(t *testing.T) {
	dir, full := t.TempDir(), errors.New("disk full")
	must(t, Add(dir, Entry{Name: "a", Hash: Hash("a")}))
	addErr := AddDelivered(dir, Entry{Name: "b", Hash: Hash("b")}, func() error { return full })
	_, rotateErr := Rotate(dir, "a", Hash("c"), 0, func() error { return full })
	entries, _ := List(dir)
	if !errors.Is(addErr, full) || !errors.Is(rotateErr, full) || len(entries) != 1 || entries[0].Hash != Hash("a") {
		t.Errorf("got %v and %v, and stored %+v", addErr, rotateErr, entries)
	}
}
