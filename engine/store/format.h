// The store's tables, and the migrations that bring an older file up to them. Failures throw Error,
// with the codes that Database uses.
#ifndef ENGINE_STORE_FORMAT_H_
#define ENGINE_STORE_FORMAT_H_

#include <cstdint>

namespace einloom {

class Database;

inline constexpr int64_t kStoreFormat = 2;

// 0 for an empty database. Throws for one that we must not touch: a newer one, or not ours.
int64_t ReadStoreFormat(Database& database);

// Throws unless every page and index is sound, and the tables are those of the file's format. It
// reads the whole file, and writes nothing.
void CheckStoreIntegrity(Database& database);

// Takes all the steps to kStoreFormat in one transaction, so a failure leaves the old format whole.
void MigrateStore(Database& database);

}  // namespace einloom

#endif  // ENGINE_STORE_FORMAT_H_
