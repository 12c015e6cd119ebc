// Reads a description from a file. A Python file is run, so this is for programs that work for the
// file's owner, and never for the daemon.
#ifndef OD_LOAD_DESCRIPTION_H_
#define OD_LOAD_DESCRIPTION_H_

#include <filesystem>
#include <functional>
#include <vector>

#include "od/spec_fwd.h"
#include "od/validate.h"

namespace einloom::od {

// Returns the valid spec in FILE.json, or the one that the package `air` makes of FILE.py. `air` is
// in ../share/einloom/python beside the executable, and runs under $EINLOOM_PYTHON, or python3.
// What the description prints goes to standard error. `sources` gets the files that were read.
//
// Throws Error, with the faults of `air` and of the validator together. Throws a plain
// std::runtime_error if Python or `air` can't be run.
v1::DomainSpec LoadDescription(const std::filesystem::path& file,
                               const ValidateOptions& options = {},
                               std::vector<std::filesystem::path>* sources = nullptr);

// The same without the validator, for a caller that has the spec validated elsewhere. The faults of
// `air` go to `faults`, and are thrown only if they leave no spec. Python is killed once
// `should_stop` returns true.
v1::DomainSpec ReadDescription(const std::filesystem::path& file, Faults& faults,
                               std::vector<std::filesystem::path>* sources = nullptr,
                               const std::function<bool()>& should_stop = {});

// Whether the name ends in .py or .json, in either case.
bool IsDescriptionName(const std::filesystem::path& file);

}  // namespace einloom::od

#endif  // OD_LOAD_DESCRIPTION_H_
