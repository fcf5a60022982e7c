package e2e

import (
	"os"
	"regexp"
	"testing"
)

func TestComposeImagesArePinned(t *testing.T) {
	file, err := os.ReadFile("../docker-compose.yml")
	if err != nil {
		t.Fatal(err)
	}
	images := regexp.MustCompile(`(?m)^\s+image: (\S+)`).FindAllSubmatch(file, -1)
	if len(images) == 0 {
		t.Fatal("no image found")
	}
	release := regexp.MustCompile(`:(v?\d+\.\d+\.\d+|server-b\d+)$`)
	for _, image := range images {
		if !release.Match(image[1]) {
			t.Errorf("%s names no one release", image[1])
		}
	}
}
