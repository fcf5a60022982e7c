package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"waitscope/internal/app/files"
)

// ClientTLS returns TLS settings that trust the certificates in caFile, or the system's if it is empty.
func ClientTLS(caFile string) (*tls.Config, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile == "" {
		return settings, nil
	}
	pem, err := files.ReadText(caFile)
	if err != nil {
		return nil, err
	}
	settings.RootCAs = x509.NewCertPool()
	if !settings.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	return settings, nil
}

// Certificate reads that of the proxy's own addresses. It is nil if they serve plain HTTP.
func (c *Config) Certificate() (*tls.Certificate, error) {
	if c.TLSCert == "" {
		return nil, nil
	}
	certificate, err := files.ReadText(c.TLSCert)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert: %w", err)
	}
	key, err := files.ReadText(c.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("--tls-key: %w", err)
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key are not a PEM certificate and its key: %w", err)
	}
	return &pair, nil
}
