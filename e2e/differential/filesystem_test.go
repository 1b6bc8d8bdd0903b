package differential

import (
	"fmt"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

var filesystemCases = []testCase{
	{name: plain, want: works},
	{name: "relative `rootdirectory`", want: works, set: params{"rootdirectory": "./data/"}, flags: expectImages},
	{name: "`maxthreads: \"1\"`", want: works, set: params{"maxthreads": `"1"`}},
	{name: "`maxthreads: many`", want: fatal, set: params{"maxthreads": "many"}},
	{name: "new empty volume, images expected", want: noPull("images_missing"), flags: expectImages, arrange: shell(0, "mount -t tmpfs none $root")},
	{name: "new empty volume", want: noPull("").except(imagesNotExpected), arrange: shell(0, "mount -t tmpfs none $root")},
	{name: "corrupt blobs", want: noPull("data_corrupt"), arrange: corrupt},
	{name: "root is a file", want: noPull("root_invalid"), arrange: func(r *rig) { r.params["rootdirectory"] = h.File(r.t, "data", "") }},
	{name: "root is a loop of links", want: noPull("root_invalid"), set: params{"rootdirectory": "loop"}, arrange: shell(0, "[ -L loop ] || ln -s loop loop")},
	{name: "root is a link", want: works, set: params{"rootdirectory": "link"}, flags: expectImages, arrange: shell(0, "ln -sfn data link")},
	{name: "`lost+found` that the user cannot read", want: works, arrange: shell(user, "chown -R $user $root; install -d -m 700 $root/lost+found")},
	{name: "volume owned by the user", want: works, arrange: shell(user, "chown -R $user $root")},
	{name: "volume writable by the user's group", want: works, arrange: shell(user, "chgrp -R $user $root; chmod -R g+w $root")},
	{name: "only `blobs` and `repositories` writable", want: works, arrange: shell(user, "chown -R $user $v2/blobs $v2/repositories")},
	{name: "volume owned by root", want: noPush("access_denied"), arrange: shell(user, "")},
	{name: "volume that the user cannot enter", want: noPull("access_denied"), arrange: shell(user, "chmod 700 $root")},
	{name: "`blobs` owned by root", want: noPush("access_denied"), arrange: shell(user, "chown -R $user $root; chown -R 0 $v2/blobs")},
	{name: "`blobs/sha256` owned by root", want: noPush("access_denied"), arrange: shell(user, "chown -R $user $root; chown -R 0 $v2/blobs/sha256")},
	{name: "`repositories` owned by root", want: noPush("access_denied"), arrange: shell(user, "chown -R $user $root; chown -R 0 $v2/repositories")},
	{name: "`repositories` that the user cannot enter", want: noPull("access_denied"),
		arrange: shell(user, "chown -R $user $root; chown 0 $v2/repositories; chmod 700 $v2/repositories")},
	{name: "blobs that the user cannot read", want: noPull("access_denied"),
		arrange: shell(user, "chown -R $user $root; find $v2/blobs -type f -exec chown 0 {} + -exec chmod 600 {} +")},
	{name: "every repository owned by root", want: noPush("access_denied"),
		arrange: shell(user, "mkdir -p $v2/repositories/pushed/_layers; chown -R $user $root; chown -R 0 $v2/repositories/*")},
	{name: "every repository closed to the user", want: noPull("access_denied"),
		arrange: shell(user, "chown -R $user $root; chown 0 $v2/repositories/*; chmod 700 $v2/repositories/*")},
	{name: "one unused repository owned by root", want: warns("access_denied"),
		arrange: shell(user, "chown -R $user $root; rm -rf $v2/repositories/old; mkdir -p $v2/repositories/old/_layers")},
	{name: "one unused blob that the user cannot read", want: warns("access_denied"), arrange: shell(user,
		"b=$v2/blobs/sha256/00/00/data; mkdir -p ${b%/*}; chown -R $user $root; rm -f $b; echo >$b; chmod 600 $b")},
	{name: "blobs without repositories, images expected", want: noPull("not_verified").except(notVerified), flags: expectImages,
		arrange: shell(0, "rm -rf $v2/repositories")},
	{name: "root is a link to nothing", want: noPull("root_invalid"), set: params{"rootdirectory": "link"}, arrange: shell(0, "ln -sfn nowhere link")},
	{name: "read-only mount", want: noPush("storage_read_only"), arrange: shell(0, "mount --bind -o ro $root $root")},
	{name: "read-only mount in read-only mode", want: noPush("").except(readOnlyMode), storage: readOnly, arrange: shell(0, "mount --bind -o ro $root $root")},
	{name: "full volume", want: noPush("storage_full"), arrange: shell(0, onTmpfs("size=1m")+"cat /dev/zero >$root/filler 2>/dev/null || true")},
	{name: "volume out of inodes", want: noPush("storage_full"),
		arrange: shell(0, onTmpfs("nr_inodes=100")+"for i in $(seq 100); do touch $root/$i 2>/dev/null || break; done")},
	{name: "`blobs` on another mount", want: noPush("root_invalid"), arrange: shell(0, "mount --bind $v2/blobs $v2/blobs")},
	{name: "volume that the gate's container lacks", want: noPush("not_verified").except(notVerified), flags: []string{"--sidecar"}, arrange: func(r *rig) {
		r.params["rootdirectory"] = "/mnt"
		// The registry alone gets the volume, and read-only at that.
		shell(0, `case "$*" in *" serve "*) mount --bind -o ro $root /mnt;; esac`)(r)
	}},
	{name: "`inmemory` driver", want: noPull("not_verified").except(notVerified), set: params{"rootdirectory": absent}, arrange: func(r *rig) { r.driver = "inmemory" }},
}

const user = 10000

// shell runs the gate and the registry as uid, each after script has prepared its own mount namespace.
func shell(uid int, script string) func(*rig) {
	return func(r *rig) {
		r.sandbox = &h.Sandbox{UID: uid, Setup: fmt.Sprintf("root=%s v2=%[1]s/docker/registry/v2 user=%d\n%s", r.root, user, script)}
	}
}

// onTmpfs moves the root's content to a small file system.
func onTmpfs(options string) string {
	return "mkdir -p small; mount -t tmpfs -o " + options + " none small; cp -a $root/. small; mount --bind small $root; "
}
