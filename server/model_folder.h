// Finds the models in the folder of --models: NAME.onnx, NAME/model.onnx, and Triton's
// NAME/VERSION/model.onnx. It reads no model.
#ifndef SERVER_MODEL_FOLDER_H_
#define SERVER_MODEL_FOLDER_H_

#include <string>
#include <vector>

namespace einloom {

struct ModelPath {
  std::string name;
  std::string version;  // The highest of a model's, or "1" if it has none.
  std::string path;
};

// Sorted by name. Throws Error (kInvalidArgument), naming the path, if the folder can't be read, if
// a model is not a file, or if two have one name.
std::vector<ModelPath> ListModels(const std::string& folder);

}  // namespace einloom

#endif  // SERVER_MODEL_FOLDER_H_
