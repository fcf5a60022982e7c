package history

import (
	"errors"
	"fmt"

	"github.com/ncruces/go-sqlite3"
)

// database is a connection that keeps its statements. It uses the driver's own interface, since
// database/sql would hold idle connections open and copy every block once more.
type database struct {
	conn       *sqlite3.Conn
	statements map[string]*sqlite3.Stmt
}

// query calls visit for each row. The row's raw bytes are valid only until visit returns.
func (db *database) query(sql string, args []any, visit func(row *sqlite3.Stmt) error) (err error) {
	statement := db.statements[sql]
	if statement == nil {
		if statement, _, err = db.conn.Prepare(sql); err != nil {
			return err
		}
		db.statements[sql] = statement
	}
	for i := 0; i < len(args) && err == nil; i++ {
		err = bind(statement, i+1, args[i])
	}
	for err == nil && statement.Step() {
		err = visit(statement)
	}
	return errors.Join(err, statement.Reset(), statement.ClearBindings())
}

func bind(statement *sqlite3.Stmt, place int, arg any) error {
	switch value := arg.(type) {
	case int:
		return statement.BindInt(place, value)
	case int64:
		return statement.BindInt64(place, value)
	case bool:
		return statement.BindBool(place, value)
	case string:
		return statement.BindText(place, value)
	case []byte:
		return statement.BindBlob(place, value)
	}
	return fmt.Errorf("cannot store a %T", arg)
}

func (db *database) exec(sql string, args ...any) error {
	return db.query(sql, args, func(*sqlite3.Stmt) error { return nil })
}

// numbers reads a row's columns, with NULL as 0.
func (db *database) numbers(sql string, args []any, into ...*int64) error {
	return db.query(sql, args, func(row *sqlite3.Stmt) error {
		for column, number := range into {
			*number = row.ColumnInt64(column)
		}
		return nil
	})
}

// close rolls back an open transaction.
func (db *database) close() (err error) {
	defer survive(&err)
	for _, statement := range db.statements {
		statement.Close()
	}
	return db.conn.Close()
}

// survive turns a panic into an error. The driver panics when it runs out of memory, and the
// history must never take the proxy down.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("internal error: %v", cause)
	}
}
