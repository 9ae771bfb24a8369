// A mutating webhook that means to change nothing. It decodes the pod into the types that it was
// built with, encodes it again and patches the difference, so it removes every newer field.
//
// Usage: oldwebhook ADDRESS CERTIFICATE KEY. It prints the port that it listens on.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
)

func roundTripPatch(original []byte) ([]byte, error) {
	var pod corev1.Pod
	if err := json.Unmarshal(original, &pod); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	operations, err := jsonpatch.CreatePatch(original, encoded)
	if err != nil {
		return nil, err
	}
	return json.Marshal(operations)
}

func admit(writer http.ResponseWriter, request *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(request.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(writer, "not an AdmissionReview", http.StatusBadRequest)
		return
	}
	patch, err := roundTripPatch(review.Request.Object.Raw)
	if err != nil {
		http.Error(writer, err.Error(), http.StatusBadRequest)
		return
	}
	patchType := admissionv1.PatchTypeJSONPatch
	review.Response = &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Allowed: true, Patch: patch, PatchType: &patchType,
	}
	review.Request = nil
	writer.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(writer).Encode(review); err != nil {
		log.Print(err)
	}
}

func main() {
	listener, err := net.Listen("tcp", net.JoinHostPort(os.Args[1], "0"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	log.Fatal(http.ServeTLS(listener, http.HandlerFunc(admit), os.Args[2], os.Args[3]))
}
