package service

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"waitscope/internal/admit/access"
	"waitscope/internal/admit/keys"
	"waitscope/internal/app/config"
	"waitscope/internal/explain/admin"
	"waitscope/proxy"
)

func (o *Options) fixedKeys() []keys.Entry {
	entries := slices.Clone(o.Config.Keys)
	if !o.Isolated {
		entries = append(config.EnvironmentKeys(), entries...)
	}
	for name, secret := range o.Keys {
		entries = append(entries, keys.Entry{Name: name, Hash: keys.Hash(secret), Role: string(access.Client)})
	}
	return entries
}

// NeedsFirstKey reports whether nobody could get in, and no key has ever been made. Once there is
// a key file, its being empty is somebody's choice.
func (o *Options) NeedsFirstKey() bool {
	_, err := os.Stat(filepath.Join(o.DataDir, keys.FileName))
	return !o.Config.NoAuth && len(o.fixedKeys()) == 0 && errors.Is(err, fs.ErrNotExist)
}

func (s *Service) identify(secret string) (proxy.Key, error) {
	key, err := s.ring.Identify(secret)
	if err != nil {
		return nil, err
	}
	return key, nil
}

func (s *Service) callerOf(r *http.Request) admin.Caller {
	credentials := access.Credentials(r)
	for _, credential := range credentials {
		if key, err := s.ring.Identify(credential.Secret); err == nil {
			return admin.Caller{Presented: true, Name: key.Name(), Role: key.Role()}
		}
	}
	return admin.Caller{Presented: len(credentials) > 0}
}
