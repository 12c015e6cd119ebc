// Writes the tables of a domain as the C++ that builds them again.
#ifndef OD_CPP_WRITE_TABLES_H_
#define OD_CPP_WRITE_TABLES_H_

#include <string>

#include "od/cpp/runtime/model.h"

namespace einloom::od {

// The definition of `DomainInfo MakeDomain()`, after the functions that it calls.
std::string WriteTables(const rules::DomainInfo& domain);

}  // namespace einloom::od

#endif  // OD_CPP_WRITE_TABLES_H_
