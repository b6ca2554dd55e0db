package main

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/types"
)

const datastore = "LocalDS_0"

type command struct {
	Do    string
	VM    string
	Disk  string
	Key   string
	Value string
}

// stage sets scenes and reports the truth, through govmomi's own client.
type stage struct {
	ctx        context.Context
	model      *simulator.Model
	client     *vim25.Client
	finder     *find.Finder
	datacenter *object.Datacenter
	tap        *tap
	vms        map[string]*object.VirtualMachine
	serial     int
}

// holding is one VM's hold on a disk.
type holding struct {
	Slot string `json:"slot"`
	UUID string `json:"uuid"`
}

func newStage(model *simulator.Model) (*stage, error) {
	s := &stage{ctx: context.Background(), model: model, vms: map[string]*object.VirtualMachine{}}
	var err error
	if s.client, err = vim25.NewClient(s.ctx, model.Service); err != nil {
		return nil, err
	}
	s.finder = find.NewFinder(s.client)
	if s.datacenter, err = s.finder.Datacenter(s.ctx, "DC0"); err != nil {
		return nil, err
	}
	s.finder.SetDatacenter(s.datacenter)
	s.tap = newTap()
	model.Map().Handler = s.tap.intercept
	return s, nil
}

func (s *stage) do(c command) (any, error) {
	switch c.Do {
	case "create_vm":
		return s.createVM(c.VM)
	case "create_disk":
		return s.createDisk(c.Value)
	case "delete_disk":
		return nil, s.wait(object.NewVirtualDiskManager(s.client).DeleteVirtualDisk(s.ctx, c.Disk, s.datacenter))
	case "holders":
		return s.holders(c.Disk)
	case "traffic":
		return s.tap.traffic(), nil
	case "end_sessions":
		return nil, s.endSessions()
	case "fault":
		s.tap.setFault(c.Value)
		return nil, nil
	}
	vm, ok := s.vms[c.VM]
	if !ok {
		return nil, fmt.Errorf("cannot %s: there is no VM %q", c.Do, c.VM)
	}
	switch c.Do {
	case "power":
		return nil, s.setPower(vm, c.Value)
	case "power_state":
		return vm.PowerState(s.ctx)
	case "tag":
		return nil, s.tag(vm, c.Key, c.Value)
	case "attach":
		return nil, s.attach(vm, c.Disk)
	case "detach":
		disk, err := s.device(vm, c.Disk)
		if err != nil || disk == nil {
			return nil, err
		}
		return nil, vm.RemoveDevice(s.ctx, true, disk)
	case "delete_vm":
		// Destroying it would delete its disks.
		delete(s.vms, c.VM)
		if err := s.setPower(vm, "poweredOff"); err != nil {
			return nil, err
		}
		return nil, vm.Unregister(s.ctx)
	}
	return nil, fmt.Errorf("there is no command %q", c.Do)
}

// tag sets a custom attribute, which it defines first if need be.
func (s *stage) tag(vm *object.VirtualMachine, name, value string) error {
	fields := object.NewCustomFieldsManager(s.client)
	key, err := fields.FindKey(s.ctx, name)
	if err != nil {
		field, err := fields.Add(s.ctx, name, "VirtualMachine", nil, nil)
		if err != nil {
			return err
		}
		key = field.Key
	}
	return fields.Set(s.ctx, vm.Reference(), key, value)
}

func (s *stage) wait(task *object.Task, err error) error {
	if err != nil {
		return err
	}
	return task.Wait(s.ctx)
}

// createDisk makes a VMDK. Each datacenter has a datastore of its own, under the same name.
func (s *stage) createDisk(datacenterName string) (string, error) {
	datacenter, err := s.finder.Datacenter(s.ctx, datacenterName)
	if err != nil {
		return "", err
	}
	folder := "[" + datastore + "] kubevols"
	if err := object.NewFileManager(s.client).MakeDirectory(s.ctx, folder, datacenter, true); err != nil {
		return "", err
	}
	s.serial++
	name := fmt.Sprintf("%s/disk-%d.vmdk", folder, s.serial)
	kind := types.VirtualDiskSpec{DiskType: "thick", AdapterType: "lsiLogic"}
	spec := &types.FileBackedVirtualDiskSpec{VirtualDiskSpec: kind, CapacityKb: 1024}
	return name, s.wait(object.NewVirtualDiskManager(s.client).CreateVirtualDisk(s.ctx, name, datacenter, spec))
}

// createVM makes a running VM, with this BIOS UUID unless that is empty.
func (s *stage) createVM(uuid string) (any, error) {
	folders, err := s.datacenter.Folders(s.ctx)
	if err != nil {
		return nil, err
	}
	pool, err := s.finder.ResourcePool(s.ctx, "DC0_C0/Resources")
	if err != nil {
		return nil, err
	}
	s.serial++
	name := fmt.Sprintf("node-%d", s.serial)
	boot := fmt.Sprintf("[%s] %s.vmdk", datastore, path.Join(name, name))
	var devices object.VirtualDeviceList
	controller, err := devices.CreateSCSIController("pvscsi")
	if err != nil {
		return nil, err
	}
	devices = append(devices, controller)
	disk := devices.CreateDisk(controller.(types.BaseVirtualController), types.ManagedObjectReference{}, boot)
	disk.CapacityInKB = 1024
	changes, err := append(devices, disk).ConfigSpec(types.VirtualDeviceConfigSpecOperationAdd)
	if err != nil {
		return nil, err
	}
	files := &types.VirtualMachineFileInfo{VmPathName: "[" + datastore + "]"}
	spec := types.VirtualMachineConfigSpec{Name: name, Uuid: uuid, GuestId: "otherGuest", Files: files, DeviceChange: changes}
	task, err := folders.VmFolder.CreateVM(s.ctx, spec, pool, nil)
	if err != nil {
		return nil, err
	}
	info, err := task.WaitForResult(s.ctx)
	if err != nil {
		return nil, err
	}
	vm := object.NewVirtualMachine(s.client, info.Result.(types.ManagedObjectReference))
	uuid = vm.UUID(s.ctx)
	s.vms[uuid] = vm
	return map[string]string{"uuid": uuid, "boot": boot}, s.wait(vm.PowerOn(s.ctx))
}

func (s *stage) setPower(vm *object.VirtualMachine, wanted string) error {
	// Disconnecting a host in vcsim leaves its VMs connected, so the VM's own field is set.
	connection := types.VirtualMachineConnectionStateConnected
	if wanted == "disconnected" {
		connection = types.VirtualMachineConnectionStateDisconnected
	}
	s.model.Map().AtomicUpdate(s.model.Service.Context, s.model.Map().Get(vm.Reference()),
		[]types.PropertyChange{{Name: "runtime.connectionState", Val: connection}})
	state, err := vm.PowerState(s.ctx)
	switch {
	case err != nil || string(state) == wanted || wanted == "disconnected":
		return err
	case wanted == "poweredOff":
		return s.wait(vm.PowerOff(s.ctx))
	case state != types.VirtualMachinePowerStatePoweredOn:
		if err := s.wait(vm.PowerOn(s.ctx)); err != nil {
			return err
		}
	}
	if wanted == "suspended" {
		return s.wait(vm.Suspend(s.ctx))
	}
	return nil
}

// attach adds a disk to the first SCSI controller with room, or to a new one.
func (s *stage) attach(vm *object.VirtualMachine, file string) error {
	devices, err := vm.Device(s.ctx)
	if err != nil {
		return err
	}
	for _, controller := range devices.SelectByType((*types.VirtualSCSIController)(nil)) {
		key := controller.GetVirtualDevice().Key
		seated := devices.Select(func(d types.BaseVirtualDevice) bool { return d.GetVirtualDevice().ControllerKey == key })
		if len(seated) < 15 {
			disk := devices.CreateDisk(controller.(types.BaseVirtualController), types.ManagedObjectReference{}, file)
			return vm.AddDevice(s.ctx, disk)
		}
	}
	controller, err := devices.CreateSCSIController("pvscsi")
	if err != nil {
		return err
	}
	if err := vm.AddDevice(s.ctx, controller); err != nil {
		return err
	}
	return s.attach(vm, file)
}

func (s *stage) device(vm *object.VirtualMachine, file string) (*types.VirtualDisk, error) {
	devices, err := vm.Device(s.ctx)
	for _, device := range devices {
		if disk, ok := device.(*types.VirtualDisk); ok && flat(disk).FileName == file {
			return disk, nil
		}
	}
	return nil, err
}

func flat(disk *types.VirtualDisk) *types.VirtualDiskFlatVer2BackingInfo {
	return disk.Backing.(*types.VirtualDiskFlatVer2BackingInfo)
}

func (s *stage) holders(file string) (map[string]holding, error) {
	holders := map[string]holding{}
	for uuid, vm := range s.vms {
		disk, err := s.device(vm, file)
		if err != nil {
			return nil, err
		}
		if disk != nil {
			slot := fmt.Sprintf("%d:%d", disk.ControllerKey, *disk.UnitNumber)
			holders[uuid] = holding{slot, strings.ReplaceAll(flat(disk).Uuid, "-", "")}
		}
	}
	return holders, nil
}
