// einloom as a C++ library: contractions, plans and ONNX models, in this process or in a daemon.
// Link the CMake target einloom::einloom. Every failure is thrown as an einloom::Error.
#ifndef CLIENT_CPP_API_INCLUDE_EINLOOM_EINLOOM_H_
#define CLIENT_CPP_API_INCLUDE_EINLOOM_EINLOOM_H_

#include "base/error.h"
#include "einloom/client.h"
#include "einloom/einsum.h"
#include "einloom/onnx_model.h"
#include "einloom/tensor_view.h"

#endif  // CLIENT_CPP_API_INCLUDE_EINLOOM_EINLOOM_H_
