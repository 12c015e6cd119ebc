// Code for other CPUs is linked by the system's compilers, and runs under qemu-user.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/TargetParser/AArch64TargetParser.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "base/error.h"
#include "engine/aot/cpu.h"
#include "engine/aot/link.h"
#include "engine/value/kernel.h"
#include "engine/value/llvm/ahead.h"
#include "engine/value/llvm/lower.h"
#include "engine/value/operators.h"

namespace einloom::aot {
namespace {

using ::testing::HasSubstr;
using value::FindCpu;
using value::TargetCpu;
using value::internal::Op;
namespace internal = value::internal;

TEST(FindCpuTest, NoNameBringsAFeatureThatIsNotTested) {
  llvm::SmallVector<llvm::StringRef> names = {"", "aarch64"};
  llvm::X86::fillValidCPUArchList(names, true);
  llvm::AArch64::fillValidCPUArchList(names);
  for (const llvm::StringRef name : names) {
    if (name == "generic") continue;
    const TargetCpu cpu = FindCpu(name);
    std::string problem;
    const llvm::Target* target = llvm::TargetRegistry::lookupTarget(cpu.triple, problem);
    const std::unique_ptr<llvm::MCSubtargetInfo> described(
        target->createMCSubtargetInfo(cpu.triple, cpu.IsAArch64() ? "generic" : "x86-64", ""));
    const size_t baseline = described->getFeatureBits().count();
    for (const std::string& feature : cpu.features) described->ApplyFeatureFlag("+" + feature);
    EXPECT_EQ(described->getFeatureBits().count(), baseline + cpu.features.size()) << name.str();
  }
}

TEST(FindCpuTest, RefusesNamesThatWouldEndTheProcess) {
  for (const char* name : {"i386", "pentium4", "generic", "help", "+avx2", "x86-64,", "{}"}) {
    EXPECT_THAT([&] { FindCpu(name); }, ::testing::ThrowsMessage<Error>(HasSubstr("x86-64-v3")));
  }
}

TEST(FindCpuTest, ATargetHasTheInstructionsOfItsCpuAndNotOfThisMachine) {
  const std::vector<std::tuple<const char*, Isa, bool>> cases = {
      {"x86-64", Isa::kBaseline, false},  {"ivybridge", Isa::kBaseline, false},
      {"znver2", Isa::kAvx2, false},      {"knl", Isa::kAvx2, false},
      {"x86-64-v4", Isa::kAvx512, false}, {"znver4", Isa::kAvx512, true},
      {"aarch64", Isa::kNeon, false},     {"apple-m1", Isa::kNeon, true}};
  for (const auto& [name, isa, has_byte_dots] : cases) {
    const TargetCpu cpu = FindCpu(name);
    const Target target = TargetFor(cpu, {.isa = Isa::kAvx512, .dots = {true, true}});
    EXPECT_EQ(target.isa, isa) << name;
    EXPECT_EQ(target.dots.bytes, has_byte_dots) << name;
    EXPECT_FALSE(target.dots.bfloat16) << name;
  }
}

class OtherCpusTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (FindCpu("").IsAArch64()) GTEST_SKIP() << "the cross compiler is for x86-64 machines";
    if (std::system("(command -v aarch64-linux-gnu-gcc && command -v qemu-aarch64) >/dev/null") !=
        0)
      GTEST_SKIP() << "it needs Debian's cross compiler, and qemu-user";
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void Write(const std::string& name, std::string_view bytes) const {
    std::ofstream(folder_ + "/" + name, std::ios::binary) << bytes;
  }
  std::string Read(const std::string& name) const {
    std::ifstream file(folder_ + "/" + name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }
  // Returns what it prints.
  std::string Shell(const std::string& command) const {
    const int status =
        std::system(fmt::format("cd '{}' && ({}) >log 2>&1", folder_, command).c_str());
    EXPECT_EQ(status, 0) << command << "\n" << Read("log");
    return Read("log");
  }

  // Links `object` as a library, and `source` to that.
  void Build(const TargetCpu& cpu, const std::string& object, std::string_view source) const {
    Write("libcode.so", LinkSharedLibrary(object, "libcode.so"));
    Write("main.c", source);
    Shell(fmt::format("{}-linux-gnu-gcc main.c -L. -lcode -Wl,-rpath,'$ORIGIN',--fatal-warnings",
                      cpu.IsAArch64() ? "aarch64" : "x86_64"));
  }
  std::string RunOn(const TargetCpu& cpu, const std::string& model) const {
    return Shell(fmt::format(
        "{} -cpu {} ./a.out 2>warnings",
        cpu.IsAArch64() ? "qemu-aarch64 -L /usr/aarch64-linux-gnu" : "qemu-x86_64", model));
  }

 private:
  std::string folder_ = ::testing::TempDir() + "cpus-XXXXXX";
};

// It has `suffices`, and the three dot products on 29 words, as vectors of 16, 8, 4 and 1.
std::string DotsFor(const TargetCpu& cpu, internal::Output output = internal::Output::kObject) {
  llvm::LLVMContext context;
  llvm::Module module("dots", context);
  internal::PrepareModule(module, cpu);
  const value::Parameter words{.dtype = DType::kInt32, .layout = Shape{29}};
  for (const auto& [name, op] :
       {std::pair("shorts", Op::kDotShorts), std::pair("bytes", Op::kDotBytes),
        std::pair("small_bytes", Op::kDotSmallBytes)}) {
    const auto define = [dot = op](const std::vector<value::Value>& arrays) {
      int64_t first = 0;
      for (const int width : {16, 8, 4, 1}) {
        const value::Lanes lanes(std::exchange(first, first + width), width);
        arrays[2](lanes) =
            internal::Apply(dot, {arrays[0](lanes), arrays[1](lanes), arrays[2](lanes)});
      }
      return std::vector<value::Value>();
    };
    const value::Program program = value::Emit(define, {words, words, words}, {.vector_bytes = 64});
    internal::Lower(program.module(), internal::Setting::kStandalone, name, module);
  }
  llvm::Function* test = internal::DefineCpuTest(module, cpu);
  test->setName("suffices");
  test->setLinkage(llvm::Function::ExternalLinkage);
  test->addRetAttr(llvm::Attribute::ZExt);
  return internal::EmitModule(module, cpu, output);
}

constexpr std::string_view kDotsProgram = R"(
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
typedef union { uint32_t word; int16_t shorts[2]; uint8_t plain[4]; int8_t bytes[4]; } Word;
typedef int Dot(Word*, Word*, uint32_t*);
Dot shorts, bytes, small_bytes;
_Bool suffices(void);

int main(void) {
  if (!suffices() || !suffices()) return puts("lacks"), 0;
  const uint32_t edges[] = {0x80008000, 0x7fff7fff, 0xffffffff, 0x80808080, 0x7f7f7f7f};
  for (int round = 0; round < 300; ++round) {
    Dot* dot = round % 3 == 0 ? shorts : round % 3 == 1 ? bytes : small_bytes;
    Word a[29], b[29];
    uint32_t sums[29], wanted[29];
    for (int i = 0; i < 29; ++i) {
      a[i].word = rand() % 2 ? edges[rand() % 5] : mrand48();
      b[i].word = rand() % 2 ? edges[rand() % 5] : mrand48();
      sums[i] = wanted[i] = mrand48();
      for (int k = 0; k < (dot == shorts ? 2 : 4); ++k) {
        if (dot == small_bytes) b[i].bytes[k] /= 2;
        wanted[i] += dot == shorts ? a[i].shorts[k] * b[i].shorts[k] : a[i].plain[k] * b[i].bytes[k];
      }
    }
    dot(a, b, sums);
    for (int i = 0; i < 29; ++i) if (sums[i] != wanted[i]) return printf("%d %d", round, i), 0;
  }
  puts("right");
})";

TEST_F(OtherCpusTest, DotProductsAreRightOnEachCpuAndALesserOneIsFound) {
  struct Case {
    const char* cpu;
    const char* instruction;
    std::vector<std::string> enough;  // As QEMU names them.
    std::vector<std::string> lesser;
  };
  const std::vector<Case> cases = {
      {"x86-64", "pmaddwd", {"qemu64,-pni"}, {}},
      {"x86-64-v2", "pmaddubsw", {"Nehalem"}, {"qemu64", "Nehalem,-popcnt"}},
      {"haswell",
       "vpmaddubsw",
       {"Haswell,-aes,-rdrand,-movbe"},
       {"Nehalem", "Haswell,-xsave", "Haswell,-fma", "Haswell,-avx2", "Haswell,-abm",
        "Haswell,level=6"}},
      {"cascadelake", "vpdpbusd", {}, {"Haswell"}},
      {"aarch64", "smlal", {"cortex-a53"}, {}},
      {"neoverse-n1", "\tsdot", {"neoverse-n1"}, {"cortex-a53"}},
      {"neoverse-v2", "usdot", {"max,sve=off"}, {"neoverse-n1"}}};
  for (const Case& one : cases) {
    SCOPED_TRACE(one.cpu);
    const TargetCpu cpu = FindCpu(one.cpu);
    EXPECT_THAT(DotsFor(cpu, internal::Output::kAssembly), HasSubstr(one.instruction));
    Build(cpu, DotsFor(cpu), kDotsProgram);
    for (const std::string& model : one.enough) EXPECT_EQ(RunOn(cpu, model), "right\n") << model;
    for (const std::string& model : one.lesser) EXPECT_EQ(RunOn(cpu, model), "lacks\n") << model;
  }
}

TEST_F(OtherCpusTest, ALibraryHasItsPointersVariablesAndImports) {
  Write("code.c", R"(
    #include <math.h>
    static const char* const kWords[] = {"zero", "one", "two" + 1};
    static double (*const kFunctions[])(double) = {cos, cbrt};
    static int calls, start = 5;
    const char* const* words(void) { return kWords; }
    __attribute__((visibility("hidden"), noinline)) int count(void) { return ++calls + start++; }
    double apply(int i, double x) { return kFunctions[i](x) + pow(x, i) + count(); })");
  for (const std::string name : {"x86_64", "aarch64"}) {
    const TargetCpu cpu = FindCpu(name == "x86_64" ? "x86-64" : name);
    Shell(name + "-linux-gnu-gcc -O1 -fPIC -c code.c");
    Build(cpu, Read("code.o"), R"(
      #include <signal.h>
      #include <stdio.h>
      #include <unistd.h>
      const char** words(void);
      double apply(int, double);
      void Protected(int signal) { _exit(0); }
      int main(void) {
        printf("%s %s %g ", words()[1], words()[2], apply(0, 0));
        printf("%g", apply(1, 8));
        fflush(stdout);
        signal(SIGSEGV, Protected);
        words()[0] = 0;
        return 1;
      })");
    EXPECT_EQ(RunOn(cpu, "max"), "one wo 8 18");
    EXPECT_EQ(Shell("nm -D --defined-only -j libcode.so"), "apply\nwords\n");
    EXPECT_THAT(Shell("readelf -lW libcode.so"), ::testing::ContainsRegex("GNU_STACK[ 0x]+RW "));
    EXPECT_EQ(LinkSharedLibrary(Read("code.o"), "libcode.so"), Read("libcode.so"));
  }
}

TEST_F(OtherCpusTest, ALibraryKeepsClearOfTheErratumOfCortexA53) {
  // Rounds of three instructions put an adrp at each word of a page.
  Write("code.s", R"(
    .global total
    total: mov x0, 0
    .rept 1100
    adrp x1, three
    ldr x1, [x1, :lo12:three]
    add x0, x0, x1
    .endr
    ret
    .section .rodata
    .balign 8
    three: .quad 3
  )");
  Shell("aarch64-linux-gnu-gcc -c code.s");
  const TargetCpu cpu = FindCpu("aarch64");
  Build(cpu, Read("code.o"), "long total(void); int main(void) { return total() != 3300; }");
  RunOn(cpu, "cortex-a53");
  const std::string code = Shell("aarch64-linux-gnu-objdump -d --no-show-raw-insn libcode.so");
  EXPECT_THAT(code, ::testing::ContainsRegex("ff4:\tadrp"));
  EXPECT_THAT(code, ::testing::Not(::testing::ContainsRegex("ff[8c]:\tadrp")));
}

}  // namespace
}  // namespace einloom::aot
