package store

import (
	"context"
	"time"
)

// Voucher keeps an instance that a cloud has vouched for with the key that it first joined with.
type Voucher struct {
	// Name is the node's.
	Name                       string
	Cloud, Account, InstanceID string
	Key                        string
	// ReleasedAt is when an operator forgot the node, after which another key may have the name.
	ReleasedAt time.Time
}

const voucherColumns = `name, cloud, account, instance_id, node_key, released_at`

func scanVoucher(columns row, v *Voucher) error {
	var released int64
	err := columns.Scan(&v.Name, &v.Cloud, &v.Account, &v.InstanceID, &v.Key, &released)
	v.ReleasedAt = fromMillis(released)
	return err
}

// Voucher returns nil if no cloud has vouched for a node of this name.
func (q Queries) Voucher(ctx context.Context, name string) (*Voucher, error) {
	return only(list(ctx, q, scanVoucher, `SELECT `+voucherColumns+` FROM vouchers WHERE name = $1`, name))
}

// VoucherOfKey returns one that holds for a key in an account, or nil.
func (q Queries) VoucherOfKey(ctx context.Context, cloud, account, key string) (*Voucher, error) {
	return only(list(ctx, q, scanVoucher, `SELECT `+voucherColumns+` FROM vouchers
		WHERE node_key = $1 AND cloud = $2 AND account = $3 AND released_at = 0 ORDER BY name`, key, cloud, account))
}

// PutVoucher adds or replaces a voucher.
func (q Queries) PutVoucher(ctx context.Context, v Voucher) error {
	return q.exec(ctx, `INSERT INTO vouchers (`+voucherColumns+`) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name) DO UPDATE SET
		cloud = excluded.cloud, account = excluded.account, instance_id = excluded.instance_id, node_key = excluded.node_key, released_at = excluded.released_at`,
		v.Name, v.Cloud, v.Account, v.InstanceID, v.Key, toMillis(v.ReleasedAt))
}

// ReleaseVouchers ends all the vouchers of a key.
func (q Queries) ReleaseVouchers(ctx context.Context, key string, at time.Time) error {
	return q.exec(ctx, `UPDATE vouchers SET released_at = $1 WHERE node_key = $2 AND released_at = 0`, toMillis(at), key)
}
