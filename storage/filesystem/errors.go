package filesystem

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

const rootSetting = "rootdirectory"

// explain sorts a file call's error into a code.
func explain(err error) error {
	if _, sorted := errors.AsType[*storage.Fault](err); sorted || err == nil || errors.Is(err, storage.ErrNotExist) {
		return err
	}
	op, name := "use", "."
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		op, name = path.Op, path.Path
	} else if link, ok := errors.AsType[*os.LinkError](err); ok {
		op, name = link.Op, link.New
	}
	name, info := culprit(name)

	f := health.Finding{Setting: rootSetting}
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case syscall.EACCES, syscall.EPERM:
		f.Code = health.AccessDenied
		f.Message = fmt.Sprintf("uid %d (gid %d) is denied access to %q%s", os.Geteuid(), os.Getegid(), name, ownership(info))
		f.Fix = "give the volume to the registry's user: set the pod's securityContext.fsGroup, or chown -R it"
	case syscall.EROFS:
		f.Code, f.Message = health.StorageReadOnly, fmt.Sprintf("%q is on a read-only mount", name)
		f.Fix = "mount a writable volume there, or set storage.maintenance.readonly.enabled"
	case syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG:
		f.Code, f.Message = health.StorageFull, fmt.Sprintf("cannot write in %q: %s", name, errno)
		f.Fix = "grow the volume, or free space and inodes with garbage collection"
	case syscall.ENOTDIR, syscall.EISDIR:
		return invalidRoot(fmt.Sprintf("%q is not a directory", name))
	case syscall.ELOOP, syscall.ENAMETOOLONG:
		return invalidRoot(fmt.Sprintf("the path below %q is not usable: %s", name, errno))
	case syscall.ENOSYS, syscall.ENOTSUP, syscall.EINVAL, syscall.EXDEV:
		f.Code, f.Message = health.OperationUnsupported, fmt.Sprintf("the mount at %q does not support %s: %s", name, op, errno)
		f.Fix = "use a mount that supports append, fsync and rename, or the object store's own driver"
	default:
		f.Code, f.Message = health.StorageError, err.Error()
		if errno != 0 {
			f.Message = fmt.Sprintf("%s in %q: %s", op, name, errno)
		}
		// I/O errors and stale handles are how a network mount reports an outage.
		f.Transient = errno != 0 && errno != syscall.ENOENT
		f.Fix = "check the mount, and the server or disk behind it"
	}
	return &storage.Fault{Finding: f}
}

// culprit returns the deepest part of name that can be seen and is not the gate's own: the one whose kind or mode
// stopped the call. Leaving out the random names also keeps the message the same from run to run.
func culprit(name string) (string, *unix.Stat_t) {
	for dir := name; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if isScratch(filepath.Base(dir)) {
			name = filepath.Dir(dir)
		}
	}
	for ; name != filepath.Dir(name); name = filepath.Dir(name) {
		if info := new(unix.Stat_t); unix.Stat(name, info) == nil {
			return name, info
		}
	}
	return name, nil
}

func ownership(info *unix.Stat_t) string {
	if info == nil {
		return ""
	}
	return fmt.Sprintf(", which has owner %d:%d and mode %04o", info.Uid, info.Gid, info.Mode&0o7777)
}

func invalidRoot(message string) error {
	return &storage.Fault{Finding: health.Finding{
		Code: health.RootInvalid, Setting: rootSetting, Message: message,
		Fix: "point rootdirectory at a directory, with everything below it on one mount",
	}}
}
