package keys

import (
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"waitscope/internal/forward/apierror"
)

// open returns a Ring on a folder with these keys, each of which has its name as its secret.
func open(t *testing.T, dir string, entries ...Entry) *Ring {
	for _, entry := range entries {
		entry.Hash = Hash(entry.Name)
		must(t, Add(dir, entry))
	}
	ring, err := Open(dir, []Entry{{Name: "fixed", Hash: Hash("fixed"), Role: "admin"}}, slog.New(slog.DiscardHandler))
	must(t, err)
	return ring
}

func identify(t *testing.T, ring *Ring, secret string) *Key {
	t.Helper()
	key, err := ring.Identify(secret)
	must(t, err)
	return key
}

func expectRefusal(t *testing.T, err error, code string, retryAfter time.Duration) {
	t.Helper()
	if refusal, ok := errors.AsType[*apierror.Error](err); !ok || refusal.Code != code || refusal.RetryAfter.Round(time.Second) != retryAfter {
		t.Fatalf("got %#v, want %s after %v", err, code, retryAfter)
	}
}

func TestChangesArriveWithinTwoSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		ring := open(t, dir, Entry{Name: "a"}, Entry{Name: "b"}, Entry{Name: "c", Role: "admin"})
		defer ring.Close()
		a, b, c := identify(t, ring, "a"), identify(t, ring, "b"), identify(t, ring, "c")
		after := func(err error) {
			must(t, err)
			time.Sleep(2 * time.Second)
		}

		must(t, Revoke(dir, "a"))
		must(t, Change(dir, "b", func(e *Entry) { e.Priority = 3 }))
		must(t, Change(dir, "c", func(e *Entry) { e.Role = "client" }))
		after(Add(dir, Entry{Name: "d", Hash: Hash("d")}))
		_, err := ring.Identify("a")
		expectRefusal(t, err, "invalid_api_key", 0)
		if a.Lifetime().Err() == nil || c.Lifetime().Err() == nil || b.Lifetime().Err() != nil || b.Priority() != 3 || identify(t, ring, "c").Role() != "client" {
			t.Error("only the revoked key and the demoted one should have ended")
		}

		after(os.WriteFile(filepath.Join(dir, FileName), []byte(`{"version":1,"keys":[`), 0o600))
		identify(t, ring, "d")

		after(os.Remove(filepath.Join(dir, FileName)))
		if b.Lifetime().Err() == nil || !ring.Has("admin") || ring.Has("client") {
			t.Error("without the file only the fixed key should be left")
		}
	})
}

func TestExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ring := open(t, t.TempDir(), Entry{Name: "a", Expires: time.Now().Add(time.Second)})
		defer ring.Close()
		identify(t, ring, "a")
		time.Sleep(time.Second)
		_, err := ring.Identify("a")
		expectRefusal(t, err, "expired_api_key", 0)
	})
}

func spend(t *testing.T, key *Key, tokens int64, estimated bool) {
	t.Helper()
	done, err := key.Admit()
	must(t, err)
	done(tokens, estimated)
}

func TestRequestsAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ring := open(t, t.TempDir(), Entry{Name: "a", RequestsPerMinute: 3})
		defer ring.Close()
		key := identify(t, ring, "a")
		for range 3 {
			spend(t, key, 0, false)
		}
		for range 5 { // refusals must not push the next turn further away
			_, err := key.Admit()
			expectRefusal(t, err, "rate_limit_exceeded", 20*time.Second)
		}
		time.Sleep(20*time.Second + time.Millisecond)
		spend(t, key, 0, false)
	})
}

func TestConcurrentRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ring := open(t, t.TempDir(), Entry{Name: "a", MaxConcurrent: 1})
		defer ring.Close()
		key := identify(t, ring, "a")
		done, err := key.Admit()
		must(t, err)
		_, err = key.Admit()
		expectRefusal(t, err, "concurrency_limit_exceeded", time.Second)
		time.AfterFunc(handoverGrace/2, func() { done(0, false) })
		spend(t, key, 0, false)
	})
}

func TestDailyTokensSurviveARestartAndEndAtMidnight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // its clock starts at midnight UTC
		dir := t.TempDir()
		first := open(t, dir, Entry{Name: "a", TokensPerDay: 100})
		second := open(t, dir)
		spend(t, identify(t, first, "a"), 70, false)
		spend(t, identify(t, second, "a"), 30, true)
		first.Close()
		second.Close()
		usage, err := ReadUsage(dir)
		must(t, err)
		if want := (Usage{"2000-01-01", 2, 100, 30, time.Now().UTC()}); usage["a"] != want {
			t.Errorf("two proxies stored %+v, want %+v", usage["a"], want)
		}

		time.Sleep(23 * time.Hour)
		ring := open(t, dir)
		_, err = identify(t, ring, "a").Admit()
		expectRefusal(t, err, "token_limit_exceeded", time.Hour)
		time.Sleep(time.Hour)
		spend(t, identify(t, ring, "a"), 5, false)
		time.Sleep(2 * saveDelay)
		if usage, _ := ReadUsage(dir); usage["a"].Tokens != 5 {
			t.Errorf("the next day, without a shutdown, has %+v", usage["a"])
		}
		ring.Close()
	})
}

func TestABrokenUsageFileIsSetAside(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, usageFileName), []byte("{"), 0o600))
	ring := open(t, dir)
	spend(t, identify(t, ring, "fixed"), 5, false)
	ring.Close()
	aside, _ := filepath.Glob(filepath.Join(dir, usageFileName+".broken-*"))
	if usage, err := ReadUsage(dir); len(aside) != 1 || usage["fixed"].Tokens != 5 {
		t.Errorf("set aside %v; usage %+v, %v", aside, usage, err)
	}
}

func TestFixedKeysChangeWhileRunning(t *testing.T) {
	ring := open(t, t.TempDir(), Entry{Name: "stored"})
	defer ring.Close()
	fixed, stored := identify(t, ring, "fixed"), identify(t, ring, "stored")
	added := Entry{Name: "added", Hash: Hash("added"), Role: "client"}
	ring.SetFixed([]Entry{{Name: "fixed", Hash: Hash("fixed"), Role: "admin", Priority: 2}, added})
	if identify(t, ring, "added"); fixed.Priority() != 2 || fixed.Lifetime().Err() != nil {
		t.Error("the key that stayed should have changed in place")
	}
	ring.SetFixed([]Entry{added})
	_, err := ring.Identify("fixed")
	expectRefusal(t, err, "invalid_api_key", 0)
	if fixed.Lifetime().Err() == nil || stored.Lifetime().Err() != nil {
		t.Error("only the key that went should have ended")
	}
}

func TestTheDailyLimitHoldsWhenUsageIsDatedInTheFuture(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, log := t.TempDir(), new(strings.Builder)
		must(t, Add(dir, Entry{Name: "a", Hash: Hash("a"), TokensPerDay: 100}))
		future := `{"version":1,"keys":{"a":{"day":"2031-05-05","tokens":40,"last_used":"2031-05-05T00:00:00Z"}}}`
		must(t, os.WriteFile(filepath.Join(dir, usageFileName), []byte(future), 0o600))
		ring, err := Open(dir, nil, slog.New(slog.NewTextHandler(log, nil)))
		must(t, err)
		key := identify(t, ring, "a")
		spend(t, key, 60, false)
		time.Sleep(time.Hour)
		expectRefusal(t, key.CheckBudget(), "token_limit_exceeded", 23*time.Hour)
		time.Sleep(23 * time.Hour)
		spend(t, key, 1, false)
		ring.Close()
		if !strings.Contains(log.String(), "dated in the future") {
			t.Errorf("the log has %q", log)
		}
	})
}

func TestALimitedKeyStatesWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ring := open(t, t.TempDir(), Entry{Name: "a", TokensPerDay: 100, RequestsPerMinute: 6, MaxConcurrent: 2})
		defer ring.Close()
		time.Sleep(23 * time.Hour)
		spend(t, identify(t, ring, "a"), 130, false)
		header := http.Header{}
		if identify(t, ring, "fixed").StateLimits(header); len(header) > 0 {
			t.Errorf("a key without limits states %v", header)
		}
		identify(t, ring, "a").StateLimits(header)
		for name, want := range map[string]string{
			"limit-tokens": "100", "remaining-tokens": "0", "reset-tokens": "1h0m0s",
			"limit-requests": "6", "remaining-requests": "5", "reset-requests": "10s",
			"limit-concurrent": "2", "remaining-concurrent": "2",
		} {
			if got := header.Get("x-ratelimit-" + name); got != want {
				t.Errorf("%s is %q, want %s", name, got, want)
			}
		}
	})
}

func TestOwnersOutlastTheProcessAndAFullFile(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a", "b"} {
		ring := open(t, dir, Entry{Name: name})
		identify(t, ring, name).NoteOwned("of " + name)
		identify(t, ring, name).NoteOwned("of both")
		ring.Close()
		path := filepath.Join(dir, ownersFileName)
		lines, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, append(make([]byte, maxOwnersBytes), lines...), 0o600))
	}
	ring := open(t, dir)
	defer ring.Close()
	for id, want := range map[string]string{"of a": "a", "of b": "b", "of both": "a", "of nobody": ""} {
		if got := identify(t, ring, "fixed").StoredOwner(id); got != want {
			t.Errorf("%q belongs to %q, want %q", id, got, want)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, ownersFileName+olderSuffix)); err != nil {
		t.Errorf("the full file was not set aside: %v", err)
	}
}
