// Writes the reference of a domain as Markdown. Whatever a description holds, it stays text.
#ifndef OD_MARKDOWN_H_
#define OD_MARKDOWN_H_

#include <string>

#include "od/master_file.h"
#include "od/spec_fwd.h"

namespace einloom::od {

// `spec` is valid, and `master` lists its operators.
std::string MarkdownReference(const v1::DomainSpec& spec, const MasterFile& master);

}  // namespace einloom::od

#endif  // OD_MARKDOWN_H_
