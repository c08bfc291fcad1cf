package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/controlplane/api/wire"
	"github.com/weir/weir/controlplane/ledger"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

// usageBatch is about how many bytes of rows make a message. Clients take 4 MiB by default.
const usageBatch = 256 << 10

func (a *admin) Usage(req *weirv1.UsageRequest, stream grpc.ServerStreamingServer[weirv1.UsageResponse]) error {
	query, err := readQuery(req)
	if err != nil {
		return status.Error(codes.InvalidArgument, errorText(err))
	}
	rows, err := a.Ledger.Usage(stream.Context(), query)
	if errors.Is(err, ledger.ErrOverflow) {
		return status.Error(codes.OutOfRange, errorText(err))
	} else if err != nil {
		return status.Error(codes.Unavailable, errorText(err))
	}
	for len(rows) > 0 {
		var response weirv1.UsageResponse
		for size := 0; size < usageBatch && len(rows) > 0; rows = rows[1:] {
			row := usageRow(&rows[0])
			response.Rows = append(response.Rows, row)
			size += row.SizeVT()
		}
		if err := stream.Send(&response); err != nil {
			return err
		}
	}
	return nil
}

func readQuery(req *weirv1.UsageRequest) (ledger.Query, error) {
	from, fromErr := time.Parse(time.DateOnly, req.GetFrom())
	to, toErr := time.Parse(time.DateOnly, req.GetTo())
	if fromErr != nil || toErr != nil || to.Before(from) {
		return ledger.Query{}, fmt.Errorf("from %q to %q is no range of days; write each as 2027-01-31", req.GetFrom(), req.GetTo())
	}
	groupBy, err := ledger.ParseDimensions(req.GetGroupBy())
	return ledger.Query{
		From: quota.DayOf(from), To: quota.DayOf(to), GroupBy: groupBy,
		Tenant: readFilter(req.Tenant), Customer: readFilter(req.Customer), Pool: readFilter(req.Pool), Model: readFilter(req.Model),
	}, err
}

func readFilter(name []byte) *string {
	if name == nil {
		return nil
	}
	return new(string(name))
}

func usageRow(row *ledger.Row) *weirv1.UsageRow {
	return &weirv1.UsageRow{
		Day: int32(row.Day), Tenant: []byte(row.Tenant), Customer: []byte(row.Customer), Pool: []byte(row.Pool), Model: []byte(row.Model),
		Estimated: row.Estimated, Requests: row.Requests, Usage: wire.FillUsage(new(weirv1.Usage), row.Usage), Cost: int64(row.Cost),
	}
}

// RemoteLedger is the ledger of a running weir.
type RemoteLedger struct{ Admin weirv1.AdminClient }

// Usage implements ledger.Reader.
func (l RemoteLedger) Usage(ctx context.Context, query ledger.Query) ([]ledger.Row, error) {
	stream, err := l.Admin.Usage(ctx, usageRequest(query))
	if err != nil {
		return nil, err
	}
	var batches [][]ledger.Row
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return slices.Concat(batches...), nil
		} else if err != nil {
			return nil, err
		}
		rows := make([]ledger.Row, len(response.GetRows()))
		for i, row := range response.GetRows() {
			rows[i] = readRow(row)
		}
		batches = append(batches, rows)
	}
}

func usageRequest(query ledger.Query) *weirv1.UsageRequest {
	req := &weirv1.UsageRequest{
		From: query.From.String(), To: query.To.String(),
		Tenant: filter(query.Tenant), Customer: filter(query.Customer), Pool: filter(query.Pool), Model: filter(query.Model),
	}
	for _, by := range query.GroupBy {
		req.GroupBy = append(req.GroupBy, string(by))
	}
	return req
}

func filter(name *string) []byte {
	if name == nil {
		return nil
	}
	return []byte(*name)
}

func readRow(m *weirv1.UsageRow) ledger.Row {
	return ledger.Row{
		Key: ledger.Key{
			Day: quota.Day(m.GetDay()), Estimated: m.GetEstimated(),
			Tenant: string(m.GetTenant()), Customer: string(m.GetCustomer()), Pool: string(m.GetPool()), Model: string(m.GetModel()),
		},
		Totals: ledger.Totals{Requests: m.GetRequests(), Usage: wire.Usage(m.GetUsage()), Cost: policy.Money(m.GetCost())},
	}
}
