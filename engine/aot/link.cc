// LLVM's JITLink, which loads the engine's own kernels, reads the object, makes the stubs that call
// libc and applies the relocations. This file places its blocks in a SharedLibrary.
#include "engine/aot/link.h"

#include <llvm/ExecutionEngine/JITLink/ELF.h>
#include <llvm/ExecutionEngine/JITLink/aarch64.h>
#include <llvm/ExecutionEngine/JITLink/x86_64.h>

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "engine/aot/shared_library.h"

namespace einloom::aot {
namespace {

namespace jitlink = llvm::jitlink;
namespace aarch64 = jitlink::aarch64;
namespace x86_64 = jitlink::x86_64;
using jitlink::Block;
using jitlink::Edge;
using Place = SharedLibrary::Place;

[[noreturn]] void Fail(const std::string& why) {
  throw Error(ErrorCode::kInternal, "can't link a shared library: " + why);
}

void Require(llvm::Error error) {
  if (error) Fail(llvm::toString(std::move(error)));
}

class Linker {
 public:
  Linker(jitlink::LinkGraph& graph, const std::string& soname)
      : graph_(graph),
        contents_{.is_aarch64 = graph.getTargetTriple().isAArch64(), .soname = soname} {}

  std::string Link() {
    for (const auto& section : graph_.sections()) {
      if (section.getMemLifetime() != llvm::orc::MemLifetime::NoAlloc)
        blocks_.insert(blocks_.end(), section.blocks().begin(), section.blocks().end());
    }
    // Each section is one block.
    std::ranges::sort(blocks_, {}, [](const Block* b) { return b->getSection().getOrdinal(); });
    if (contents_.is_aarch64) {
      AddTables<aarch64::GOTTableManager, aarch64::PLTTableManager>();
    } else {
      AddTables<x86_64::GOTTableManager, x86_64::PLTTableManager>();
    }
    // The small ones come first, where the code can reach them.
    std::ranges::stable_sort(blocks_, {}, &Block::getSize);
    for (const Block* block : blocks_) Append(*block);
    if (contents_.is_aarch64) AvoidCortexA53Erratum();
    ListPointers();
    ListExports();
    return Write();
  }

 private:
  bool IsPointer(const Edge& edge) const {
    return edge.getKind() == (contents_.is_aarch64 ? +aarch64::Pointer64 : +x86_64::Pointer64);
  }

  // The new blocks are listed as they are met, so that the same object gives the same library.
  template <typename Got, typename Plt>
  void AddTables() {
    Got got;
    Plt plt(got);
    llvm::DenseSet<const Block*> listed(blocks_.begin(), blocks_.end());
    const size_t own = blocks_.size();
    for (size_t i = 0; i < blocks_.size(); ++i) {
      for (Edge& edge : blocks_[i]->edges()) {
        if (i < own) jitlink::visitEdge(graph_, blocks_[i], edge, got, plt);
        jitlink::Symbol& target = edge.getTarget();
        if (target.isDefined() && listed.insert(&target.getBlock()).second)
          blocks_.push_back(&target.getBlock());
      }
    }
  }

  SharedLibrary::Part PartOf(const Block& block) const {
    using llvm::orc::MemProt;
    using llvm::operator&;
    const jitlink::Section& section = block.getSection();
    const auto allows = [&](MemProt use) { return (section.getMemProt() & use) == use; };
    // JITLink would have it executable.
    if (section.getName() == aarch64::GOTTableManager::getSectionName())
      return SharedLibrary::kPointers;
    if (allows(MemProt::Exec)) return SharedLibrary::kCode;
    if (allows(MemProt::Write) && !section.getName().starts_with(".data.rel.ro"))
      return SharedLibrary::kVariables;
    return llvm::any_of(block.edges(), [&](const Edge& edge) { return IsPointer(edge); })
               ? SharedLibrary::kPointers
               : SharedLibrary::kConstants;
  }

  void Append(const Block& block) {
    const SharedLibrary::Part part = PartOf(block);
    SharedLibrary::Extent& extent = contents_.parts[part];
    // JITLink's stubs for AArch64 ask for no alignment.
    const uint64_t alignment = std::max<uint64_t>(block.getAlignment(), 4);
    const uint64_t offset = llvm::alignTo(extent.bytes, alignment);
    places_[&block] = {part, offset};
    extent = {offset + block.getSize(), std::max(extent.alignment, alignment)};
  }

  // On an early Cortex-A53, an adrp in the last two words of a 4 KiB page can give a later load the
  // wrong address (erratum 843419). Such an adrp moves out of line, where a branch follows it.
  void AvoidCortexA53Erratum() {
    constexpr uint64_t kPage = 4096;
    contents_.parts[SharedLibrary::kCode].alignment = kPage;
    for (size_t i = 0, count = blocks_.size(); i < count; ++i) {
      Block& block = *blocks_[i];
      for (Edge& edge : block.edges()) {
        if (edge.getKind() == aarch64::Page21 &&
            (places_.at(&block).offset + edge.getOffset()) % kPage >= kPage - 8)
          MoveOutOfLine(block, edge);
      }
    }
  }

  void MoveOutOfLine(Block& block, Edge& edge) {
    constexpr uint32_t kBranch = 0x14000000;
    char* instruction = block.getMutableContent(graph_).data() + edge.getOffset();
    Block& detour = graph_.createMutableContentBlock(block.getSection(), 8, {}, 4, 0);
    char* moved = detour.getAlreadyMutableContent().data();
    std::copy_n(instruction, 4, moved);
    llvm::support::endian::write32le(moved + 4, kBranch);
    llvm::support::endian::write32le(instruction, kBranch);
    detour.addEdge(aarch64::Page21, 0, edge.getTarget(), edge.getAddend());
    detour.addEdge(aarch64::Branch26PCRel, 4,
                   graph_.addAnonymousSymbol(block, edge.getOffset() + 4, 0, false, true), 0);
    edge = Edge(aarch64::Branch26PCRel, edge.getOffset(),
                graph_.addAnonymousSymbol(detour, 0, 8, false, true), 0);
    blocks_.push_back(&detour);
    Append(detour);
  }

  Place PlaceOf(const Block& block, uint64_t offset) const {
    const Place start = places_.at(&block);
    return {start.part, start.offset + offset};
  }

  void ListPointers() {
    for (const Block* block : blocks_) {
      for (const Edge& edge : block->edges()) {
        const jitlink::Symbol& target = edge.getTarget();
        if (!IsPointer(edge)) {
          if (!target.isDefined()) Fail(target.getName().str() + " is taken to be in the library");
          continue;
        }
        SharedLibrary::Pointer pointer{.place = PlaceOf(*block, edge.getOffset()),
                                       .addend = edge.getAddend()};
        if (pointer.place.part == SharedLibrary::kCode) Fail("the code has an absolute address");
        if (target.isDefined()) {
          pointer.target = PlaceOf(target.getBlock(), target.getOffset());
        } else {
          pointer.import = target.getName();
        }
        contents_.pointers.push_back(std::move(pointer));
      }
    }
  }

  void ListExports() {
    for (const jitlink::Symbol* symbol : graph_.defined_symbols()) {
      if (symbol->getScope() != jitlink::Scope::Default) continue;
      contents_.exports.push_back({symbol->getName().str(),
                                   PlaceOf(symbol->getBlock(), symbol->getOffset()),
                                   symbol->getSize()});
    }
    std::ranges::sort(contents_.exports, {}, &SharedLibrary::Export::name);
  }

  std::string Write() {
    SharedLibrary library(contents_);
    for (Block* block : blocks_)
      block->setAddress(llvm::orc::ExecutorAddr(library.AddressOf(places_.at(block))));
    for (Block* block : blocks_) {
      if (block->isZeroFill()) continue;
      const std::span<char> bytes = library.BytesAt(places_.at(block), block->getSize());
      std::ranges::copy(block->getContent(), bytes.begin());
      block->setMutableContent({bytes.data(), bytes.size()});
      for (const Edge& edge : block->edges()) {
        if (!edge.isRelocation() || IsPointer(edge)) continue;
        Require(contents_.is_aarch64 ? aarch64::applyFixup(graph_, *block, edge)
                                     : x86_64::applyFixup(graph_, *block, edge, nullptr));
      }
    }
    return std::move(library).Finish();
  }

  jitlink::LinkGraph& graph_;
  SharedLibrary::Contents contents_;
  std::vector<Block*> blocks_;
  std::unordered_map<const Block*, Place> places_;
};

}  // namespace

std::string LinkSharedLibrary(std::string_view object, const std::string& soname) {
  auto graph = jitlink::createLinkGraphFromELFObject(llvm::MemoryBufferRef(object, soname));
  Require(graph.takeError());
  return Linker(**graph, soname).Link();
}

}  // namespace einloom::aot
