package telemetry

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
)

// checkVariables refuses values that the SDK would ignore, leaving the user to wonder why.
func (s signal) checkVariables() error {
	named := func(name string) setting { return setting{name, env(name)} }
	errs := []error{
		checkHeaders(s.setting("HEADERS")),
		checkMilliseconds(s.setting("TIMEOUT")),
		checkChoice(s.setting("COMPRESSION"), "gzip", "none"),
		checkCertificate(s.setting("CERTIFICATE")),
		checkClientCertificate(s.setting("CLIENT_CERTIFICATE"), s.setting("CLIENT_KEY")),
	}
	if s == signalMetrics {
		errs = append(errs,
			checkMilliseconds(named("OTEL_METRIC_EXPORT_INTERVAL")),
			checkMilliseconds(named("OTEL_METRIC_EXPORT_TIMEOUT")),
			checkChoice(named(s.variable("TEMPORALITY_PREFERENCE")), "cumulative", "delta", "lowmemory"),
			checkChoice(named(s.variable("DEFAULT_HISTOGRAM_AGGREGATION")),
				"explicit_bucket_histogram", "base2_exponential_bucket_histogram"))
	}
	if s == signalTraces {
		errs = append(errs,
			checkChoice(named("OTEL_TRACES_SAMPLER"), "always_on", "always_off", "traceidratio",
				"parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio"),
			checkRatio(named("OTEL_TRACES_SAMPLER_ARG")))
	}
	return errors.Join(errs...)
}

func checkChoice(s setting, choices ...string) error {
	if s.value == "" || slices.Contains(choices, strings.ToLower(s.value)) {
		return nil
	}
	return fmt.Errorf("%s is %q: use one of %s", s.name, s.value, strings.Join(choices, ", "))
}

func checkMilliseconds(s setting) error {
	if ms, err := strconv.Atoi(s.value); s.value != "" && (err != nil || ms <= 0) {
		return fmt.Errorf("%s is %q: give whole milliseconds, such as 10000", s.name, s.value)
	}
	return nil
}

func checkRatio(s setting) error {
	if ratio, err := strconv.ParseFloat(s.value, 64); s.value != "" && (err != nil || ratio < 0 || ratio > 1) {
		return fmt.Errorf("%s is %q: give a share from 0 to 1, such as 0.1", s.name, s.value)
	}
	return nil
}

// checkHeaders never quotes the value, which usually holds a token.
func checkHeaders(s setting) error {
	for pair := range strings.SplitSeq(s.value, ",") {
		name, value, found := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		_, err := url.PathUnescape(value)
		if strings.TrimSpace(pair) != "" && (!found || name == "" || strings.ContainsAny(name, " :\"'") || err != nil) {
			return fmt.Errorf("%s must look like name=value,name=value, with %%25 for a percent sign", s.name)
		}
	}
	return nil
}

func checkCertificate(s setting) error {
	if s.value == "" {
		return nil
	}
	pem, err := os.ReadFile(s.value)
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(pem) {
		return fmt.Errorf("%s: %s holds no PEM certificate", s.name, s.value)
	}
	return nil
}

func checkClientCertificate(certificate, key setting) error {
	if certificate.value == "" && key.value == "" {
		return nil
	}
	if _, err := tls.LoadX509KeyPair(certificate.value, key.value); err != nil {
		return fmt.Errorf("%s and %s must name a PEM certificate and its key: %w", certificate.name, key.name, err)
	}
	return nil
}
