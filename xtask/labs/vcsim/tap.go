package main

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// tap counts the calls of the client under test, and applies faults to them.
type tap struct {
	mu      sync.Mutex
	changed *sync.Cond
	faults  map[string]bool
	seen    traffic
	// The keys of the client's sessions, which are also their cookies.
	sessions map[string]bool
}

type traffic struct {
	Requests    int      `json:"requests"`
	Writes      int      `json:"writes"`
	Destructive int      `json:"destructive"`
	Logouts     int      `json:"logouts"`
	Sessions    []string `json:"sessions"`
}

func newTap() *tap {
	t := &tap{faults: map[string]bool{}, sessions: map[string]bool{}}
	t.changed = sync.NewCond(&t.mu)
	return t
}

// setFault starts a fault. An empty name ends them all.
func (t *tap) setFault(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if name == "" {
		clear(t.faults)
	}
	t.faults[name] = true
	t.changed.Broadcast()
}

func (t *tap) traffic() traffic {
	t.mu.Lock()
	defer t.mu.Unlock()
	seen := t.seen
	seen.Sessions = slices.Sorted(maps.Keys(t.sessions))
	return seen
}

func (t *tap) intercept(ctx *simulator.Context, method *simulator.Method) (mo.Reference, types.BaseMethodFault) {
	if ctx.Session != nil && ctx.Session.UserName != user {
		return nil, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen.Requests++
	if ctx.Session == nil {
		return nil, nil
	}
	t.sessions[ctx.Session.Key] = true
	writes := strings.HasSuffix(method.Name, "_Task")
	if writes {
		t.seen.Writes++
	}
	switch body := method.Body.(type) {
	case *types.Logout:
		t.seen.Logouts++
	case *types.ReconfigVM_Task:
		for _, change := range body.Spec.DeviceChange {
			if change.GetVirtualDeviceConfigSpec().FileOperation != "" {
				t.seen.Destructive++
			}
		}
	case *types.RetrievePropertiesEx:
		if t.faults["SmallPages"] || t.faults["FailLaterPages"] {
			body.Options.MaxObjects = 2
		}
	case *types.ContinueRetrievePropertiesEx:
		if t.faults["FailLaterPages"] {
			return nil, new(types.SystemError)
		}
	}
	for writes && t.faults["StallWrites"] {
		t.changed.Wait()
	}
	switch {
	case t.faults["Deny"], writes && t.faults["DenyWrites"]:
		// vcsim gives a fault from this hook no text of its own.
		denial := &types.NoPermission{Object: &method.This, PrivilegeId: "System.Read"}
		denial.FaultMessage = []types.LocalizableMessage{{Key: "denied", Message: "Permission was denied."}}
		return nil, denial
	case t.faults["Outage"]:
		return nil, new(types.SystemError)
	}
	return nil, nil
}

func (s *stage) endSessions() error {
	manager := session.NewManager(s.client)
	for _, key := range s.tap.traffic().Sessions {
		// One that has ended already is refused, which is as good.
		_ = manager.TerminateSession(s.ctx, []string{key})
	}
	return nil
}
