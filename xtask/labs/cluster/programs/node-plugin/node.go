package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/container-storage-interface/spec/lib/go/csi"
)

type node struct {
	csi.UnimplementedNodeServer
	id string
}

func (n *node) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: n.id}, nil
}

func (n *node) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	stage := &csi.NodeServiceCapability_RPC{Type: csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME}
	capability := &csi.NodeServiceCapability{Type: &csi.NodeServiceCapability_Rpc{Rpc: stage}}
	return &csi.NodeGetCapabilitiesResponse{Capabilities: []*csi.NodeServiceCapability{capability}}, nil
}

func (n *node) NodeStageVolume(ctx context.Context, request *csi.NodeStageVolumeRequest) (*csi.NodeStageVolumeResponse, error) {
	// A Cinder volume's serial number is its ID.
	device, err := ask(ctx, fmt.Sprintf(`{"serial": %q}`, request.VolumeId), "60")
	if err != nil {
		return nil, err
	}
	if err := formatIfBlank(device); err != nil {
		return nil, err
	}
	return &csi.NodeStageVolumeResponse{}, mount(device, request.StagingTargetPath, "ext4", 0)
}

func (n *node) NodeUnstageVolume(_ context.Context, request *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	return &csi.NodeUnstageVolumeResponse{}, unmount(request.StagingTargetPath)
}

func (n *node) NodePublishVolume(_ context.Context, request *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	// Otherwise the pod would write to the Node's own disk.
	if staged, err := isMounted(request.StagingTargetPath); err != nil || !staged {
		return nil, errors.Join(errors.New("the volume is not staged"), err)
	}
	return &csi.NodePublishVolumeResponse{}, mount(request.StagingTargetPath, request.TargetPath, "", syscall.MS_BIND)
}

func (n *node) NodeUnpublishVolume(_ context.Context, request *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	if err := unmount(request.TargetPath); err != nil {
		return nil, err
	}
	if err := os.Remove(request.TargetPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return &csi.NodeUnpublishVolumeResponse{}, nil
}

// ask runs diskmoor-node's example program on the Node's sys and dev, and gives its answer.
func ask(ctx context.Context, arguments ...string) (string, error) {
	command := exec.CommandContext(ctx, "node_agent", append([]string{"/host"}, arguments...)...)
	command.Stderr = os.Stderr
	answer, err := command.Output()
	return strings.TrimSpace(string(answer)), err
}

func formatIfBlank(device string) error {
	const magicOffset, ext4Magic = 1080, 0xEF53
	file, err := os.Open(device)
	if err != nil {
		return err
	}
	defer file.Close()
	magic := make([]byte, 2)
	if _, err := file.ReadAt(magic, magicOffset); err != nil || binary.LittleEndian.Uint16(magic) == ext4Magic {
		return err
	}
	if output, err := exec.Command("mkfs.ext4", "-q", "-e", "remount-ro", device).CombinedOutput(); err != nil {
		return fmt.Errorf("mkfs.ext4: %w: %s", err, output)
	}
	return nil
}

func isMounted(path string) (bool, error) {
	mounts, err := os.ReadFile("/proc/self/mounts")
	return strings.Contains(string(mounts), " "+path+" "), err
}

func mount(source, target, kind string, flags uintptr) error {
	if mounted, err := isMounted(target); err != nil || mounted {
		return err
	}
	if err := os.MkdirAll(target, 0o750); err != nil {
		return err
	}
	return os.NewSyscallError("mount", syscall.Mount(source, target, kind, flags, ""))
}

func unmount(target string) error {
	if mounted, err := isMounted(target); err != nil || !mounted {
		return err
	}
	return os.NewSyscallError("umount", syscall.Unmount(target, 0))
}
