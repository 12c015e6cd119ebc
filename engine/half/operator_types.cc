#include "engine/half/operator_types.h"

#include <array>
#include <limits>
#include <string>

namespace einloom::half {
namespace {

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

struct Since {
  int64_t opset;
  std::string_view operators;  // With a space on each side of each.
};

// The operators that didn't take the type as soon as both existed.
constexpr auto kFloat16Since = std::to_array<Since>({
    {6, " Cast "},  // Before that it names its type by a string.
    {11, " Equal "},
    {14, " CumSum "},
    {19, " DequantizeLinear QuantizeLinear "},
    {20, " IsInf "},
    {21, " QLinearMatMul "},
    {27, " Range "},
    {28, " Celu "},
    {kNever, " DynamicQuantizeLinear NonMaxSuppression QLinearConv "},
});
constexpr auto kBFloat16Since = std::to_array<Since>({
    {14, " BatchNormalization CumSum "},
    {15, " Pow "},
    {16, " GreaterOrEqual If LeakyRelu LessOrEqual Loop PRelu Where "},
    {19, " DequantizeLinear QuantizeLinear "},
    {20, " ConstantOfShape IsInf "},
    {21, " QLinearMatMul "},
    {22,
     " Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
     " RoiAlign "},
    {22,
     " Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cos Cosh Det Elu EyeLike GRU"
     " GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid HardSwish"
     " InstanceNormalization LSTM LpNormalization LpPool MaxPool MaxUnpool Mish"
     " NegativeLogLikelihoodLoss RNN Round Selu Sin Sinh Softplus Softsign Tan ThresholdedRelu "},
    {24, " TopK "},
    {27, " Range "},
    {28, " Celu Compress Einsum OneHot ReverseSequence Unique "},
    {kNever, " DynamicQuantizeLinear NonMaxSuppression QLinearConv Scatter Shrink Upsample "},
});
constexpr int64_t kFirstWithBFloat16 = 13;

}  // namespace

bool TakesType(std::string_view op_type, int64_t opset, DType dtype) {
  const std::string word = " " + std::string(op_type) + " ";
  const auto allows = [&](const auto& table) {
    for (const Since& row : table) {
      if (row.operators.find(word) != std::string_view::npos) return opset >= row.opset;
    }
    return true;
  };
  if (dtype == DType::kFloat16) return allows(kFloat16Since);
  return opset >= kFirstWithBFloat16 && allows(kBFloat16Since);
}

bool IsSetting(std::string_view op_type, size_t input) {
  if (op_type == "Resize" || op_type == "Upsample" || op_type == "Dropout") return input > 0;
  return op_type == "Range" || op_type == "MelWeightMatrix" || (op_type == "OneHot" && input < 2);
}

}  // namespace einloom::half
