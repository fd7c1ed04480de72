package mount

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/landfall-agent/landfall/internal/testing/need"
)

func TestAKeyThatHasGainedOrLostItsNewlineStillOpens(t *testing.T) {
	cryptsetup, image := need.Program(t, "cryptsetup"), filepath.Join(t.TempDir(), "luks")
	opens := func(key string) error {
		_, err := runTool(key, nil, cryptsetup, "open", "--test-passphrase", "--disable-locks", "--key-file", "-", image)
		return err
	}
	for _, made := range []string{"sesame", "sesame\n", "sesame\r\n"} {
		if err := errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, 4*mebibyte)); err != nil {
			t.Fatal(err)
		}
		if _, err := runTool(made, nil, cryptsetup, "luksFormat", "-q", "--type", "luks1", "--pbkdf-force-iterations", "1000", "--key-file", "-", image); err != nil {
			t.Fatal(err)
		}
		for _, given := range []string{"sesame", "sesame\r\n", "sesame \n"} {
			for _, lenient := range []bool{true, false} {
				err := Stack{AnyLineEnd: lenient}.tryKeys(image, given, opens)
				failure, _ := errors.AsType[*Error](err)
				if want := given == made || lenient && given != "sesame \n"; want && err != nil || !want && (failure == nil || failure.Code != KeyRejected) {
					t.Errorf("%q on a volume made with %q, AnyLineEnd %v: %v", given, made, lenient, err)
				}
			}
		}
	}
}
