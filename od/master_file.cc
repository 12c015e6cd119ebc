#include "od/master_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "base/refuse.h"
#include "einloom/v1/domain_spec.pb.h"
#include "od/checks/checks.h"
#include "od/report.h"
#include "od/text.h"
#include "od/validate.h"

namespace einloom::od {
namespace {

std::optional<uint32_t> ParseNumber(const std::string& word) {
  if (word.empty() || word.size() > 9 || word.find_first_not_of("0123456789") != word.npos) {
    return std::nullopt;
  }
  return std::stoul(word);
}

std::vector<std::string> WordsOf(const std::string& line) {
  std::istringstream stream(line.substr(0, line.find('#')));
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

std::string OperatorLines(const MasterFile& master, size_t first, std::string_view line_end) {
  std::string text;
  for (size_t i = first; i < master.operators.size(); ++i) {
    text += fmt::format("{} {}{}", i, master.operators[i], line_end);
  }
  return text;
}

}  // namespace

std::optional<uint32_t> OpcodeOf(const MasterFile& master, std::string_view name) {
  const auto found = std::ranges::find(master.operators, name);
  if (found == master.operators.end()) return std::nullopt;
  return master.id << kOperatorBits | static_cast<uint32_t>(found - master.operators.begin());
}

MasterFile UpdateMasterFile(const std::optional<MasterFile>& frozen, const v1::DomainSpec& spec) {
  MasterFile master = frozen.value_or(MasterFile{spec.name(), spec.id()});
  Report report;
  if (master.domain != spec.name()) {
    Refuse("{}: domain {}: the master file is that of the domain {}", PlaceOf(spec, "name"),
           spec.name(), master.domain);
  }
  if (master.id != spec.id()) {
    report.Add(PlaceOf(spec, "id"),
               "domain {}: its id is frozen at {} in the master file; {} would change every opcode",
               spec.name(), master.id, spec.id());
  }
  const size_t frozen_count = master.operators.size();
  std::map<std::string, size_t> numbers;
  for (size_t i = 0; i < frozen_count; ++i) numbers.emplace(master.operators[i], i);
  std::set<std::string_view> declared;
  size_t previous = 0;
  for (int i = 0; i < spec.operators_size(); ++i) {
    const std::string& name = spec.operators(i).name();
    if (!declared.insert(name).second) continue;
    const auto [entry, is_new] = numbers.emplace(name, master.operators.size());
    const size_t number = entry->second;
    if (is_new) master.operators.push_back(name);
    if (number == kMaxOperators) {
      report.Add(WhereOperator(spec, i),
                 "all {} opcodes of the domain are taken, since retired ones are never reused",
                 kMaxOperators);
    } else if (number < previous) {
      const std::string& other = master.operators[previous];
      const std::string standing =
          previous < frozen_count ? fmt::format("has the number {}", previous) : "is new";
      report.Add(WhereOperator(spec, i),
                 "it has the number {} in the master file, but follows {}, which {}; opcodes can't "
                 "be reordered, so declare {} later",
                 number, other, standing, other);
    }
    previous = number;
  }
  RefuseIfAny(report.Take());
  return master;
}

MasterFile ParseMasterFile(std::string_view text, std::string_view file_name) {
  std::string lines(WithoutBom(text, file_name));
  if (lines.find('\n') == std::string::npos) std::ranges::replace(lines, '\r', '\n');
  std::istringstream stream(lines);
  MasterFile master;
  Report report;
  std::map<std::string, uint32_t> numbers;
  int line_number = 0;
  for (std::string line; std::getline(stream, line);) {
    const std::string where = fmt::format("{}:{}", file_name, ++line_number);
    const std::vector<std::string> words = WordsOf(line);
    if (words.empty()) continue;
    if (master.domain.empty()) {
      if (words.size() != 3 || words[0] != "domain" || !IsDomainName(words[1]) ||
          ParseNumber(words[2]).value_or(kMaxDomainId + 1) > kMaxDomainId) {
        Refuse("{}: a master file starts with 'domain NAME ID', not {}", where, Quoted(line));
      }
      master = {words[1], *ParseNumber(words[2])};
      continue;
    }
    const std::optional<uint32_t> number = ParseNumber(words[0]);
    if (words.size() != 2 || number.value_or(kMaxOperators) >= kMaxOperators ||
        !IsIdentifier(words[1])) {
      report.Add(where, "expected a number below {} and an operator's name, not {}", kMaxOperators,
                 Quoted(line));
      continue;
    }
    std::vector<std::string>& operators = master.operators;
    if (const auto [first, is_new] = numbers.emplace(words[1], *number); !is_new) {
      report.Add(where, "{} already has the number {}", words[1], first->second);
    }
    if (*number < operators.size() && !operators[*number].empty()) {
      report.Add(where, "{} can't reuse the number {}, which belongs to {}", words[1], *number,
                 operators[*number]);
      continue;
    }
    if (*number != operators.size()) {
      report.Add(where, "{} has the number {} where {} is due; lines can't be reordered or removed",
                 words[1], *number, operators.size());
    }
    if (*number >= operators.size()) operators.resize(*number + 1);
    operators[*number] = words[1];
  }
  if (master.domain.empty()) {
    report.Add(file_name, "the master file is empty; restore it, or delete it to start afresh");
  }
  RefuseIfAny(report.Take());
  return master;
}

std::string FormatMasterFile(const MasterFile& master) {
  return fmt::format(
      "# The opcodes of a domain. einloom appends to this file; keep it under version control.\n"
      "# Never move or remove a line: the number of an operator that is gone stays taken.\n"
      "domain {} {}\n{}",
      master.domain, master.id, OperatorLines(master, 0, "\n"));
}

std::string ExtendMasterFile(std::string_view text, const MasterFile& master) {
  const size_t listed = ParseMasterFile(text, "master file").operators.size();
  if (listed >= master.operators.size()) return std::string(text);
  const auto uses = [&](std::string_view end) { return text.find(end) != std::string_view::npos; };
  const std::string_view line_end = uses("\r\n") ? "\r\n" : uses("\r") && !uses("\n") ? "\r" : "\n";
  return fmt::format("{}{}{}", text, text.ends_with(line_end.back()) ? "" : line_end,
                     OperatorLines(master, listed, line_end));
}

}  // namespace einloom::od
