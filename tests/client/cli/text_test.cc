// The CLI's handling of text: the values of flags, and what it prints.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "base/error.h"
#include "client/cli/console.h"
#include "client/cli/flag_values.h"
#include "client/cli/summary.h"

namespace einloom {
namespace {

using Complex = std::complex<double>;

TEST(ConsoleTest, ADumpsTabsBecomeSpaces) {
  testing::internal::CaptureStdout();
  PrintDump("");
  PrintDump("loop:\n\tjne\tloop\x1b\n");
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "loop:\n        jne     loop\\x1b\n");
}

TEST(FlagValuesTest, ReadsShapes) {
  EXPECT_EQ(ParseShapes("2x3, scalar,,0"), (std::vector<Shape>{{2, 3}, {}, {}, {0}}));
  for (const char* bad : {"2x", "x2", "2x-3", "2.5", "2 3", "9223372036854775808"}) {
    EXPECT_THROW(ParseShapes(bad), Error) << bad;
  }
}

TEST(FlagValuesTest, ReadsPathsAsPythonAndJsonPrintThem) {
  for (const char* text : {"[(1, 2), (0,)]", "[[1,2],[0]]", "(1,2),(0)", " ((1,2) (0,)) "}) {
    EXPECT_EQ(ParsePath(text), (Path{{1, 2}, {0}})) << text;
  }
  EXPECT_EQ(ParsePath("[]"), Path());
  for (const char* bad : {"", "[", "1,2", "[(1,2)", "(1,2)]", "(1,-2)", "(1 2)", "[()]"}) {
    EXPECT_THROW(ParsePath(bad), Error) << bad;
  }
}

TEST(FlagValuesTest, ReadsSlicedLabels) {
  EXPECT_EQ(ParseSlicedLabels("a, 語:4,...0 : 2"),
            (std::vector<NamedSlice>{{"a", 1}, {"語", 4}, {"...0", 2}}));
  EXPECT_TRUE(ParseSlicedLabels("").empty());
  for (const char* bad : {",", "a,", ":2", "a:", "a:0", "a:-1", "a:1.5", "a:2:3"}) {
    EXPECT_THROW(ParseSlicedLabels(bad), Error) << bad;
  }
}

TEST(FlagValuesTest, ReadsARangeOfSlices) {
  const auto [begin, end] = ParseSliceRange("3:5000000000");
  EXPECT_EQ(begin, 3);
  EXPECT_EQ(end, 5'000'000'000);
  for (const char* bad : {"", "3", "3:", ":5", "-1:5", "3-5", "0:8:2", "0:1e3"}) {
    EXPECT_THROW(ParseSliceRange(bad), Error) << bad;
  }
}

TEST(FlagValuesTest, ReadsComplexNumbers) {
  EXPECT_EQ(ParseComplex("-1e-3"), Complex(-1e-3, 0));
  EXPECT_EQ(ParseComplex("+2.5j"), Complex(0, 2.5));
  EXPECT_EQ(ParseComplex("(1e+1 - 2j)"), Complex(10, -2));
  for (const char* bad : {"", "j", "1+2", "1 2j", "--1", "1,5", "1+2jj"}) {
    EXPECT_THROW(ParseComplex(bad), Error) << bad;
  }
}

TEST(ConsoleTest, KeepsTextAndEscapesTheRest) {
  EXPECT_EQ(EscapeControls("a×語😀"), "a×語😀");
  EXPECT_EQ(EscapeControls("\x1b[2J\n\x7f"), R"(\x1b[2J\x0a\x7f)");
  EXPECT_EQ(EscapeControls("\xc2\x9b"), R"(\xc2\x9b)");  // A control beyond ASCII.
  EXPECT_EQ(EscapeControls("\xc0\xaf\xed\xa0\x80"),
            R"(\xc0\xaf\xed\xa0\x80)");  // Overlong, surrogate.
  EXPECT_EQ(EscapeControls("\xffz\xe8\xaa"), R"(\xffz\xe8\xaa)");
}

TEST(SummaryTest, ShowsASmallTensorWholeWhateverItsStrides) {
  int8_t values[] = {1, -20, 3, 4};
  EXPECT_EQ(Summarize({DType::kInt8, {2, 2}, {1, 2}, values}),
            "2x2 int8\n[0, :]    1  3\n[1, :]  -20  4\n");
  EXPECT_EQ(Summarize(BorrowTensor(DType::kBool, {}, values)), "scalar bool\nTrue\n");
  EXPECT_EQ(Summarize(BorrowTensor(DType::kInt8, {3, 0}, values)), "3x0 int8\n");
}

TEST(SummaryTest, ShowsTheCornersOfALargeTensor) {
  std::vector<float> values(200);
  std::iota(values.begin(), values.end(), 0.0F);
  EXPECT_EQ(Summarize(BorrowTensor(DType::kFloat32, {2, 10, 10}, values.data())),
            "2x10x10 float32\n"
            "[0, 0, :]    0    1    2  ...    7    8    9\n"
            "[0, 1, :]   10   11   12  ...   17   18   19\n"
            "[0, 2, :]   20   21   22  ...   27   28   29\n"
            "...\n"
            "[1, 7, :]  170  171  172  ...  177  178  179\n"
            "[1, 8, :]  180  181  182  ...  187  188  189\n"
            "[1, 9, :]  190  191  192  ...  197  198  199\n");
}

}  // namespace
}  // namespace einloom
