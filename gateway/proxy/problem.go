package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/gateway/llm"
	"github.com/weir/weir/gateway/proxy/http1"
)

var (
	unknownPath = problem(http.StatusNotFound,
		"This method and path are not served. Use POST /v1/chat/completions, /v1/completions or /v1/embeddings, or GET /v1/models or /weir/usage.")

	missingKey = problem(http.StatusUnauthorized, "The request has no API key. Send it in the header Authorization: Bearer KEY.")
	unknownKey = problem(http.StatusUnauthorized, "The API key is not known. Check it, or ask the operator for one.")
	expiredKey = problem(http.StatusUnauthorized, "The API key has expired. Ask the operator for a new one.")

	compressedBody    = problem(http.StatusUnsupportedMediaType, "The body is compressed. Send it without Content-Encoding.")
	unknownPriority   = problem(http.StatusBadRequest, "Weir-Priority must be realtime, standard or batch.")
	repeatedCustomer  = problem(http.StatusBadRequest, "The request names its customer more than once. Name one.")
	malformedCustomer = problem(http.StatusBadRequest,
		fmt.Sprintf("The customer's id must be UTF-8 with no control characters, and at most %d bytes.", policy.MaxCustomerID))
	noCustomers      = problem(http.StatusBadRequest, "This tenant has no customers. Leave out ?customer=, or ask the operator to add them.")
	unknownParameter = problem(http.StatusBadRequest, "/weir/usage takes only ?customer=ID, with the id URL-encoded.")
	slowRequest      = problem(http.StatusRequestTimeout, "The request took too long to arrive. Send it again.")
	brokenRequest    = problem(http.StatusBadRequest, "The request ended early, or its chunks are malformed.")

	tooManySockets = problem(http.StatusTooManyRequests, "This tenant has too many connections and requests open. Close some, or wait for them.")
	tooManyQueries = problem(http.StatusTooManyRequests, "This tenant asks for its usage too often. Wait as long as Retry-After says.")
	tooManyBodies  = problem(http.StatusTooManyRequests, "This tenant has too many large requests open. Wait for some to finish.")

	stopping  = problem(http.StatusServiceUnavailable, "The gateway is stopping, and this request was still waiting for its turn. Send it again.")
	preempted = &llm.Problem{
		Status: http.StatusServiceUnavailable, Code: "preempted",
		Message: "This batch request was cancelled to make room for a realtime one. Only what you received is charged. Send it again.",
	}

	unreadableLedger = problem(http.StatusServiceUnavailable, "The ledger could not be read. Try again.")
	noUpstream       = problem(http.StatusServiceUnavailable, "This tenant's pool has no url. Ask the operator to set one.")
	failedUpstream   = problem(http.StatusBadGateway, "The model server could not be reached, or gave no readable answer. Try again.")
	silentUpstream   = problem(http.StatusGatewayTimeout, "The model server did not answer in time. Try again, or ask for a stream.")
	errEncodedAnswer = errors.New("the answer is compressed despite Accept-Encoding: identity, so its usage cannot be read")
)

func problem(status int, message string) *llm.Problem {
	return &llm.Problem{Status: status, Message: message}
}

func unservedModel(name string) *llm.Problem {
	return &llm.Problem{
		Status: http.StatusNotFound, Code: "model_not_found",
		Message: fmt.Sprintf("None of this tenant's pools serves the model %.128q. Check its name, or ask the operator for it.", name),
	}
}

func tooLarge(limit int64) *llm.Problem {
	return problem(http.StatusRequestEntityTooLarge, fmt.Sprintf("The body is larger than %d bytes. Send less.", limit))
}

// unreadable explains an error in reading a request.
func unreadable(err error) *llm.Problem {
	syntax, malformed := errors.AsType[http1.SyntaxError](err)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return slowRequest
	case syntax == http1.ErrHeadTooLarge:
		return problem(http.StatusRequestHeaderFieldsTooLarge, "The request is too large: "+string(syntax)+".")
	case malformed:
		return problem(http.StatusBadRequest, "The request is not valid HTTP: "+string(syntax)+".")
	default:
		return brokenRequest
	}
}
