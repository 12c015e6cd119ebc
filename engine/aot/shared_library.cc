#include "engine/aot/shared_library.h"

#include <llvm/Object/ELF.h>

#include <algorithm>
#include <map>
#include <utility>

namespace einloom::aot {
namespace {

using namespace llvm::ELF;  // NOLINT(google-build-using-namespace): the names of <elf.h>.
using Contents = SharedLibrary::Contents;

// The sections, in the file's order.
enum Section : uint8_t {
  kNone,
  kHash,
  kSymbols,
  kNames,
  kRelocations,
  kText,
  kDynamic,
  kRelro,
  kData,
  kRodata,
  kSectionNames,
  kSections
};
constexpr std::array<Section, SharedLibrary::kParts> kSectionOf = {kText, kRelro, kData, kRodata};

struct SectionKind {
  const char* name = "";
  uint32_t type = SHT_NULL;
  uint64_t flags = 0;
  uint64_t entry_bytes = 0;
  Section link = kNone;
};

constexpr std::array<SectionKind, kSections> kKinds = {{
    {},
    {".hash", SHT_HASH, SHF_ALLOC, sizeof(Elf64_Word), kSymbols},
    {".dynsym", SHT_DYNSYM, SHF_ALLOC, sizeof(Elf64_Sym), kNames},
    {".dynstr", SHT_STRTAB, SHF_ALLOC},
    {".rela.dyn", SHT_RELA, SHF_ALLOC, sizeof(Elf64_Rela), kSymbols},
    {".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR},
    {".dynamic", SHT_DYNAMIC, SHF_ALLOC | SHF_WRITE, sizeof(Elf64_Dyn), kNames},
    {".data.rel.ro", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE},
    {".data", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE},
    {".rodata", SHT_PROGBITS, SHF_ALLOC},
    {".shstrtab", SHT_STRTAB},
}};

struct Segment {
  uint32_t type;
  uint32_t flags;
  Section first;
  Section last;
};

constexpr auto kSegments = std::to_array<Segment>({
    {PT_LOAD, PF_R, kNone, kRelocations},
    {PT_LOAD, PF_R | PF_X, kText, kText},
    {PT_LOAD, PF_R | PF_W, kDynamic, kRelro},
    {PT_LOAD, PF_R | PF_W, kData, kData},
    {PT_LOAD, PF_R, kRodata, kRodata},
    {PT_DYNAMIC, PF_R | PF_W, kDynamic, kDynamic},
    {PT_GNU_RELRO, PF_R, kDynamic, kRelro},
    {PT_GNU_STACK, PF_R | PF_W, kNone, kNone},
});

uint32_t AddString(std::string& table, std::string_view text) {
  const auto at = static_cast<uint32_t>(table.size());
  table.append(text).push_back('\0');
  return at;
}

class Writer {
 public:
  explicit Writer(const Contents& contents)
      : contents_(contents), page_(contents.is_aarch64 ? 64 << 10 : 4 << 10) {
    for (const char* library : {"libm.so.6", "libc.so.6"})
      name_tags_.push_back({DT_NEEDED, {AddString(names_, library)}});
    if (!contents.soname.empty())
      name_tags_.push_back({DT_SONAME, {AddString(names_, contents.soname)}});
    for (const SharedLibrary::Pointer& pointer : contents.pointers) {
      if (!pointer.import.empty()) AddSymbol(pointer.import);
    }
    for (const SharedLibrary::Export& symbol : contents.exports) AddSymbol(symbol.name);
    PlaceSections();
  }

  const Elf64_Shdr& section(Section which) const { return sections_[which]; }

  std::string Write() const {
    std::string file(headers_at_ + sizeof(sections_), '\0');
    const auto put = [&](uint64_t offset, const auto& items) {
      std::ranges::copy(std::as_bytes(std::span(items)),
                        reinterpret_cast<std::byte*>(file.data()) + offset);
    };
    const std::vector<Elf64_Phdr> segments = Segments();
    put(0, std::array{Header(segments.size())});
    put(sizeof(Elf64_Ehdr), segments);
    put(sections_[kHash].sh_offset, Hash());
    put(sections_[kSymbols].sh_offset, Symbols());
    put(sections_[kNames].sh_offset, names_);
    put(sections_[kRelocations].sh_offset, Relocations());
    put(sections_[kDynamic].sh_offset, Dynamic());
    put(sections_[kSectionNames].sh_offset, section_names_);
    put(headers_at_, sections_);
    return file;
  }

 private:
  void AddSymbol(const std::string& name) {
    if (!numbers_.emplace(name, symbols_.size()).second) return;
    symbols_.push_back({.st_name = AddString(names_, name)});
    symbols_.back().setBinding(STB_GLOBAL);
  }

  // Each segment's addresses are one page further from its offsets than the last one's, so that it
  // has pages of its own in memory without padding in the file.
  void PlaceSections() {
    for (int i = kHash; i < kSections; ++i) {
      sections_[i] = {.sh_name = AddString(section_names_, kKinds[i].name),
                      .sh_type = kKinds[i].type,
                      .sh_flags = kKinds[i].flags,
                      .sh_link = kKinds[i].link,
                      .sh_addralign = sizeof(uint64_t),
                      .sh_entsize = kKinds[i].entry_bytes};
    }
    sections_[kSymbols].sh_info = 1;  // The first that isn't local.
    sections_[kHash].sh_size = Hash().size() * sizeof(Elf64_Word);
    sections_[kSymbols].sh_size = symbols_.size() * sizeof(Elf64_Sym);
    sections_[kNames].sh_size = names_.size();
    sections_[kRelocations].sh_size = contents_.pointers.size() * sizeof(Elf64_Rela);
    sections_[kDynamic].sh_size = Dynamic().size() * sizeof(Elf64_Dyn);
    sections_[kSectionNames].sh_size = section_names_.size();
    for (size_t part = 0; part < kSectionOf.size(); ++part) {
      sections_[kSectionOf[part]].sh_size = contents_.parts[part].bytes;
      sections_[kSectionOf[part]].sh_addralign = contents_.parts[part].alignment;
    }
    uint64_t offset = sizeof(Elf64_Ehdr) + kSegments.size() * sizeof(Elf64_Phdr);
    uint64_t shift = 0;
    for (int i = kHash; i < kSections; ++i) {
      if (std::ranges::find(kSegments, i, &Segment::first) != kSegments.end()) shift += page_;
      sections_[i].sh_offset = llvm::alignTo(offset, sections_[i].sh_addralign);
      if (i != kSectionNames) sections_[i].sh_addr = sections_[i].sh_offset + shift;
      offset = sections_[i].sh_offset + sections_[i].sh_size;
    }
    headers_at_ = llvm::alignTo(offset, sizeof(uint64_t));
  }

  uint64_t AddressOf(SharedLibrary::Place place) const {
    return sections_[kSectionOf[place.part]].sh_addr + place.offset;
  }

  Elf64_Ehdr Header(size_t segments) const {
    return {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
            .e_type = ET_DYN,
            .e_machine = static_cast<Elf64_Half>(contents_.is_aarch64 ? EM_AARCH64 : EM_X86_64),
            .e_version = EV_CURRENT,
            .e_phoff = sizeof(Elf64_Ehdr),
            .e_shoff = headers_at_,
            .e_ehsize = sizeof(Elf64_Ehdr),
            .e_phentsize = sizeof(Elf64_Phdr),
            .e_phnum = static_cast<Elf64_Half>(segments),
            .e_shentsize = sizeof(Elf64_Shdr),
            .e_shnum = kSections,
            .e_shstrndx = kSectionNames};
  }

  std::vector<Elf64_Phdr> Segments() const {
    std::vector<Elf64_Phdr> headers;
    for (const Segment& segment : kSegments) {
      const Elf64_Shdr& first = sections_[segment.first];
      const Elf64_Shdr& last = sections_[segment.last];
      const uint64_t bytes = last.sh_offset + last.sh_size - first.sh_offset;
      if (bytes == 0 && segment.type == PT_LOAD) continue;
      // The loader protects only whole pages.
      const uint64_t in_memory = segment.last == kRelro
                                     ? llvm::alignTo(first.sh_addr + bytes, page_) - first.sh_addr
                                     : bytes;
      headers.push_back({segment.type, segment.flags, first.sh_offset, first.sh_addr, first.sh_addr,
                         bytes, in_memory, segment.type == PT_LOAD ? page_ : sizeof(uint64_t)});
    }
    return headers;
  }

  // The counts of buckets and of symbols, each bucket's first symbol, and each symbol's next.
  std::vector<Elf64_Word> Hash() const {
    const auto count = static_cast<Elf64_Word>(symbols_.size());
    std::vector<Elf64_Word> table = {count, count};
    table.resize(2 + 2 * symbols_.size());
    for (const auto& [name, number] : numbers_)
      table[2 + count + number] =
          std::exchange(table[2 + llvm::object::hashSysV(name) % count], number);
    return table;
  }

  std::vector<Elf64_Sym> Symbols() const {
    std::vector<Elf64_Sym> symbols = symbols_;
    for (const SharedLibrary::Export& exported : contents_.exports) {
      Elf64_Sym& symbol = symbols[numbers_.at(exported.name)];
      symbol.setType(exported.place.part == SharedLibrary::kCode ? STT_FUNC : STT_OBJECT);
      symbol.st_shndx = kSectionOf[exported.place.part];
      symbol.st_value = AddressOf(exported.place);
      symbol.st_size = exported.bytes;
    }
    return symbols;
  }

  std::vector<Elf64_Rela> Relocations() const {
    const uint32_t relative = contents_.is_aarch64 ? +R_AARCH64_RELATIVE : +R_X86_64_RELATIVE;
    const uint32_t symbolic = contents_.is_aarch64 ? +R_AARCH64_ABS64 : +R_X86_64_64;
    std::vector<Elf64_Rela> relocations;
    for (const SharedLibrary::Pointer& pointer : contents_.pointers) {
      Elf64_Rela relocation{AddressOf(pointer.place), relative, pointer.addend};
      if (pointer.import.empty()) {
        relocation.r_addend += static_cast<int64_t>(AddressOf(pointer.target));
      } else {
        relocation.setSymbolAndType(numbers_.at(pointer.import), symbolic);
      }
      relocations.push_back(relocation);
    }
    return relocations;
  }

  std::vector<Elf64_Dyn> Dynamic() const {
    std::vector<Elf64_Dyn> tags = name_tags_;
    tags.insert(tags.end(), {{DT_HASH, {sections_[kHash].sh_addr}},
                             {DT_SYMTAB, {sections_[kSymbols].sh_addr}},
                             {DT_SYMENT, {sizeof(Elf64_Sym)}},
                             {DT_STRTAB, {sections_[kNames].sh_addr}},
                             {DT_STRSZ, {names_.size()}},
                             {DT_RELA, {sections_[kRelocations].sh_addr}},
                             {DT_RELASZ, {sections_[kRelocations].sh_size}},
                             {DT_RELAENT, {sizeof(Elf64_Rela)}},
                             {DT_FLAGS, {DF_BIND_NOW}},
                             {DT_NULL, {0}}});
    return tags;
  }

  const Contents& contents_;
  const uint64_t page_;  // The largest that Linux may have.
  std::string names_ = std::string(1, '\0');
  std::string section_names_ = std::string(1, '\0');
  std::vector<Elf64_Dyn> name_tags_;
  std::vector<Elf64_Sym> symbols_ = std::vector<Elf64_Sym>(1);
  std::map<std::string, Elf64_Word> numbers_;  // In `symbols_`.
  std::array<Elf64_Shdr, kSections> sections_ = {};
  uint64_t headers_at_ = 0;
};

}  // namespace

SharedLibrary::SharedLibrary(const Contents& contents) {
  const Writer writer(contents);
  for (size_t part = 0; part < kSectionOf.size(); ++part) {
    addresses_[part] = writer.section(kSectionOf[part]).sh_addr;
    offsets_[part] = writer.section(kSectionOf[part]).sh_offset;
  }
  file_ = writer.Write();
}

}  // namespace einloom::aot
