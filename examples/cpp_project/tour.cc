// Contracts arrays, plans a larger job, and runs an ONNX model on inputs of all ones.
//
//   tour [MODEL.onnx [ADDRESS [AUTHORITIES.pem]]]
//
// With an address the work is done by that daemon, whose token is read from EINLOOM_TOKEN.
#include <einloom/einloom.h>

#include <cstdint>
#include <iostream>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

template <typename T>
void Print(const std::string& name, std::span<const T> values) {
  std::cout << name << ':';
  for (const T value : values) std::cout << ' ' << value;
  std::cout << '\n';
}

void Contract(const einloom::Client& client) {
  const std::vector<double> a = {1, 2, 3, 4, 5, 6};
  const einloom::TensorView matrix(a, {2, 3});
  const einloom::OwnedTensor gram = client.Contract("ik,jk->ij", {matrix, matrix});
  Print("gram", gram.elements<double>());

  // Adds twice each row's sum to the diagonal of a matrix of ours, in place.
  std::vector<double> square = {1, 1, 1, 1};
  const einloom::MutableTensorView diagonal(square, {2}, {3});
  client.ContractInto(diagonal, "ij->i", {matrix}, {.alpha = 2, .beta = 1});
  Print<double>("square", square);
}

void Plan(const einloom::Client& client) {
  const einloom::EinsumPlan plan = client.Plan("ij,jk,k->i", {{500, 500}, {500, 500}, {500}});
  Print<int>("first step", plan.order.path.front());
  std::cout << "multiply-adds: " << plan.multiply_adds << '\n';
}

void RunModel(const einloom::Client& client, const std::string& path) {
  const einloom::OnnxModel model = client.LoadModel(path);
  const float one = 1;
  std::map<std::string, einloom::TensorView> inputs;
  for (const einloom::TensorSpec& input : model.inputs()) {
    if (!input.axes) throw std::runtime_error("the model gives no shape for " + input.name);
    std::vector<int64_t> shape;
    for (const einloom::TensorSpec::Axis& axis : *input.axes)
      shape.push_back(axis.size.value_or(1));
    // With strides of 0, one number stands for every element.
    const std::vector<int64_t> strides(shape.size(), 0);
    inputs.emplace(input.name, einloom::TensorView(&one, shape, strides));
  }
  for (const auto& [name, output] : model.Run(inputs)) Print(name, output.elements<float>());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    einloom::DaemonOptions options;
    if (argc > 3) options.tls_ca = argv[3];
    const einloom::Client client =
        argc > 2 ? einloom::Client::Connect(argv[2], options) : einloom::Client::Local();
    Contract(client);
    Plan(client);
    if (argc > 1) RunModel(client, argv[1]);
  } catch (const std::runtime_error& error) {  // einloom::Error is one.
    std::cerr << "tour: " << error.what() << '\n';
    return 1;
  }
}
