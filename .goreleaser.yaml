# goreleaser release --snapshot --clean  builds everything into dist/ without a tag.
version: 2
project_name: waitscope

builds:
  - main: ./cmd/waitscope
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X waitscope/internal/app/version.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]

archives:
  - name_template: "waitscope_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    format_overrides:
      - goos: windows
        formats: [zip]
    files: [README.md, LICENSE, docs, configs]

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The waitscope project
    section: net
    description: |-
      reverse proxy for a model server that says what each client waited for
      It times every request, splits the wait into queue, prefill and decode,
      and exports that with the server's own metrics over OpenTelemetry.
    dependencies: [passwd]
    recommends: [ca-certificates]
    contents:
      - src: configs/systemd/waitscope.service
        dst: /lib/systemd/system/waitscope.service
        file_info: {mode: 0644}
      - src: configs/waitscope.yaml
        dst: /etc/waitscope/waitscope.yaml
        type: config|noreplace
        file_info: {mode: 0644}
      - src: configs/systemd/environment
        dst: /etc/waitscope/environment
        type: config|noreplace
        file_info: {mode: 0600}
      - src: LICENSE
        dst: /usr/share/doc/waitscope/copyright
      - src: README.md
        dst: /usr/share/doc/waitscope/README.md
      - src: docs
        dst: /usr/share/doc/waitscope/docs
    scripts:
      postinstall: configs/debian/postinst
      preremove: configs/debian/prerm
      postremove: configs/debian/postrm

checksum:
  name_template: checksums.txt

changelog:
  disable: true
