// The lab's CSI node plugin. It registers itself with the kubelet, and formats and mounts disks.
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"os"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

func main() {
	driver := flag.String("driver-name", "", "the driver's name")
	flag.Parse()
	id, err := ask(context.Background())
	if err != nil {
		log.Fatal(err)
	}

	// The kubelet watches this folder, and one socket can serve both it and CSI.
	socket := "/var/lib/kubelet/plugins_registry/" + *driver + ".sock"
	if err := os.RemoveAll(socket); err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(grpc.UnaryInterceptor(logCall))
	registration.RegisterRegistrationServer(server, &registrar{driver: *driver})
	csi.RegisterNodeServer(server, &node{id: strings.TrimPrefix(id, "openstack:///")})
	log.Fatal(server.Serve(listener))
}

func logCall(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	answer, err := handle(ctx, request)
	log.Printf("%s: error %v", info.FullMethod, err)
	return answer, err
}

type registrar struct {
	registration.UnimplementedRegistrationServer
	driver string
}

func (r *registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: r.driver, SupportedVersions: []string{"1.0.0"}}, nil
}

func (r *registrar) NotifyRegistrationStatus(_ context.Context, status *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	if !status.PluginRegistered {
		// As upstream's registrar does, so that the restart registers again.
		log.Fatalf("the kubelet refused the plugin: %s", status.Error)
	}
	return &registration.RegistrationStatusResponse{}, nil
}
