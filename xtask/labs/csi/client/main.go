// Command client makes one CSI call through the official bindings.
//
//	client ENDPOINT METHOD DEADLINE < request.json
//
// It prints {"code": ..., "message": ..., "response": ...}. A call that fails is an answer too, so
// the exit status is 0 for it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

type call func(ctx context.Context, request []byte) (proto.Message, error)

type outcome struct {
	Code     string          `json:"code"`
	Message  string          `json:"message"`
	Response json.RawMessage `json:"response,omitempty"`
}

// fromJSON makes a method of the bindings take its request as JSON.
func fromJSON[Q any, PQ interface {
	*Q
	proto.Message
}, A proto.Message](method func(context.Context, PQ, ...grpc.CallOption) (A, error)) call {
	return func(ctx context.Context, text []byte) (proto.Message, error) {
		request := PQ(new(Q))
		if err := protojson.Unmarshal(text, request); err != nil {
			return nil, err
		}
		return method(ctx, request)
	}
}

func methods(conn *grpc.ClientConn) map[string]call {
	identity, controller := csi.NewIdentityClient(conn), csi.NewControllerClient(conn)
	return map[string]call{
		"GetPluginInfo":              fromJSON(identity.GetPluginInfo),
		"GetPluginCapabilities":      fromJSON(identity.GetPluginCapabilities),
		"Probe":                      fromJSON(identity.Probe),
		"ControllerGetCapabilities":  fromJSON(controller.ControllerGetCapabilities),
		"ControllerPublishVolume":    fromJSON(controller.ControllerPublishVolume),
		"ControllerUnpublishVolume":  fromJSON(controller.ControllerUnpublishVolume),
		"ValidateVolumeCapabilities": fromJSON(controller.ValidateVolumeCapabilities),
		"ListVolumes":                fromJSON(controller.ListVolumes),
		"CreateVolume":               fromJSON(controller.CreateVolume),
	}
}

// connect waits for the connection, so that it takes none of the call's deadline.
func connect(endpoint string) (*grpc.ClientConn, error) {
	conn, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	conn.Connect()
	for state := conn.GetState(); state != connectivity.Ready; state = conn.GetState() {
		if !conn.WaitForStateChange(ctx, state) {
			return nil, fmt.Errorf("cannot connect to %s", endpoint)
		}
	}
	return conn, nil
}

func run(args []string) error {
	if len(args) != 3 {
		return errors.New("usage: client ENDPOINT METHOD DEADLINE < request.json")
	}
	deadline, err := time.ParseDuration(args[2])
	if err != nil {
		return err
	}
	request, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	conn, err := connect(args[0])
	if err != nil {
		return err
	}
	defer conn.Close()
	method, known := methods(conn)[args[1]]
	if !known {
		return fmt.Errorf("unknown method %q", args[1])
	}

	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	response, err := method(ctx, request)
	answer, isStatus := status.FromError(err)
	if !isStatus {
		return err
	}
	result := outcome{Code: answer.Code().String(), Message: answer.Message()}
	if err == nil {
		if result.Response, err = (protojson.MarshalOptions{UseProtoNames: true}).Marshal(response); err != nil {
			return err
		}
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
