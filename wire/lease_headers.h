// The headers of a call that lease.proto and docs/reference/service.md describe.
#ifndef WIRE_LEASE_HEADERS_H_
#define WIRE_LEASE_HEADERS_H_

namespace einloom::wire {

inline constexpr const char* kLeaseHeader = "einloom-lease";
inline constexpr const char* kKeepHeader = "einloom-keep";
inline constexpr const char* kSpareHeader = "einloom-spare";

}  // namespace einloom::wire

#endif  // WIRE_LEASE_HEADERS_H_
