// The built-ins, methods and operators of the language of rules and bodies, as
// docs/reference/rules-and-bodies.md lists them.
#ifndef OD_CHECKS_VOCABULARY_H_
#define OD_CHECKS_VOCABULARY_H_

#include <limits>
#include <string_view>

namespace einloom::od {

inline constexpr int kMany = std::numeric_limits<int>::max();

// Where a word may be used. kArrays is a body on whole arrays. The last three are for methods, and
// imply a rule.
enum class Scope { kAnywhere, kBody, kArrays, kRule, kArgument, kAttrs, kCtx };

// Words that are alike. A method's object is not among its operands.
struct Words {
  std::string_view names;  // With a space between each two.
  int min_operands;
  int max_operands;
  Scope scope = Scope::kAnywhere;
};

inline constexpr Words kBuiltIns[] = {
    {"len abs all any int float bool reversed sorted round", 1, 1},
    {"prod floor ceil sqrt isnan isinf isfinite", 1, 1},
    {"list tuple", 0, 1},
    {"sum enumerate", 1, 2},
    {"range", 1, 3},
    {"min max zip", 1, kMany},
    {"divmod", 2, 2},
    {"exp log2 log10 tanh erf sin cos tan fabs trunc", 1, 1, Scope::kBody},
    {"log", 1, 2, Scope::kBody},
    {"pow hypot copysign", 2, 2, Scope::kBody},
    {"log1p expm1 exp2 cbrt asin acos atan sinh cosh asinh acosh atanh", 1, 1, Scope::kBody},
    {"erfc gamma lgamma degrees radians modf frexp ulp isqrt factorial", 1, 1, Scope::kBody},
    {"atan2 fmod remainder ldexp nextafter dist comb", 2, 2, Scope::kBody},
    {"perm", 1, 2, Scope::kBody},
    {"gcd lcm", 0, kMany, Scope::kBody},
    {"isclose", 4, 4, Scope::kBody},
    {"reorder_sums", 1, 1, Scope::kBody},
    {"np.exp np.exp2 np.expm1 np.log np.log2 np.log10 np.log1p np.sqrt np.cbrt np.sin np.cos "
     "np.tan np.sinh np.cosh np.tanh np.arcsin np.arccos np.arctan np.arcsinh np.arccosh "
     "np.arctanh np.abs np.floor np.ceil np.trunc np.rint np.sign np.square np.isnan np.isinf "
     "np.isfinite",
     1, 1, Scope::kBody},
    {"np.maximum np.minimum np.power np.arctan2 np.hypot np.copysign np.fmod np.logaddexp "
     "np.astype np.zeros np.ones np.empty np.zeros_like np.ones_like np.empty_like",
     2, 2, Scope::kBody},
    {"np.where np.clip np.full np.full_like", 3, 3, Scope::kBody},
    {"ellipsis", 0, 0, Scope::kArrays},
    {"np.erf np.fabs np.round np.logical_not np.ravel np.flatten", 1, 1, Scope::kArrays},
    {"np.logical_and np.logical_or np.logical_xor np.matmul np.dot np.outer np.einsum np.reshape "
     "np.broadcast_to np.transpose np.expand_dims np.squeeze np.flip np.concatenate np.stack "
     "np.tile np.array np.asarray np.tril np.triu",
     2, 2, Scope::kArrays},
    {"slice np.max np.min np.any np.all np.argmax np.argmin np.cumsum np.swapaxes np.moveaxis "
     "np.split np.repeat np.roll np.take np.take_along_axis",
     3, 3, Scope::kArrays},
    {"np.sum np.prod np.mean np.pad np.arange np.eye np.tri", 4, 4, Scope::kArrays},
    {"np.var np.std onnx", 5, 5, Scope::kArrays},
    {"is_known", 1, 1, Scope::kRule},
    {"unknown", 0, 0, Scope::kRule},
};

inline constexpr Words kMethods[] = {
    {"append extend index count", 1, 1},
    {"insert", 2, 2},
    {"pop", 0, 1},
    {"copy get_batch_size get_channels get_height get_width", 0, 0},
    {"reshape", 1, kMany, Scope::kBody},
    {"astype", 1, 1, Scope::kBody},
    {"get_elem_type has_shape get_shape get_rank has_value get_value get_type_name", 0, 0,
     Scope::kArgument},
    {"has", 1, 1, Scope::kAttrs},
    {"get", 1, 2, Scope::kAttrs},
    {"set_out_shape set_out_elem_type set_out_type", 1, 2, Scope::kCtx},
    {"set_out_batch_size set_out_channels set_out_height set_out_width", 1, 2, Scope::kCtx},
    {"set_out_dim", 2, 3, Scope::kCtx},
    {"get_out_shape get_out_elem_type", 0, 1, Scope::kCtx},
    {"get_res_num", 0, 0, Scope::kCtx},
    {"set_res_num", 1, 1, Scope::kCtx},
};

inline constexpr std::string_view kFields = "shape ndim size dtype real imag";
inline constexpr std::string_view kFieldsOfWholeArrays = "T mT";
inline constexpr std::string_view kUnaryOperators = "- + ~ not";
inline constexpr std::string_view kArithmeticOperators = "+ - * / // % ** & | ^ << >>";
inline constexpr std::string_view kLogicalOperators = "and or";
inline constexpr std::string_view kOneWordComparisons = "== != < <= > >= in is";

constexpr bool IsAmong(std::string_view word, std::string_view names) {
  while (true) {
    const size_t space = names.find(' ');
    if (names.substr(0, space) == word) return true;
    if (space == std::string_view::npos) return false;
    names.remove_prefix(space + 1);
  }
}

}  // namespace einloom::od

#endif  // OD_CHECKS_VOCABULARY_H_
