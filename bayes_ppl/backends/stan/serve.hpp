// Compiled into each program beside CmdStan's own main, which it leaves alone unless BAYES_PPL_SERVE is set.
// Then, once the data are read, it answers requests on standard input until that closes. CmdStan's log_prob
// method would start a process for each batch, take only unconstrained points, and stop at the first bad one.
//
// A request is four doubles (a task, the number of points, their length and that of an answer) and the points.
#include <stan/model/model_header.hpp>
#include <cstdio>
#include <cstdlib>

stan::model::model_base& users_model(stan::io::var_context&, unsigned int, std::ostream*);

namespace bayes_ppl {
using Eigen::VectorXd;
enum Task { CONSTRAIN, DENSITY, DENSITY_WITH_JACOBIAN, GRADIENT, TRANSFORMED, GENERATED };

VectorXd answer(const stan::model::model_base& model, int task, VectorXd& point, stan::rng_t& rng) {
  VectorXd real, found(1);
  if (task == CONSTRAIN) {
    model.write_array(rng, point, found, false, false);
    return found;
  }
  model.unconstrain_array(point, real);
  if (task == DENSITY || task == DENSITY_WITH_JACOBIAN) {
    found[0] = task == DENSITY ? model.log_prob(real, nullptr) : model.log_prob_jacobian(real, nullptr);
  } else if (task == GRADIENT) {
    double value;
    auto density = [&](Eigen::Matrix<stan::math::var, -1, 1> x) { return model.log_prob(x, nullptr); };
    stan::math::gradient(density, real, value, found);
  } else {
    model.write_array(rng, real, found, true, task == GENERATED);
  }
  return found;
}

void serve(const stan::model::model_base& model) {
  std::vector<std::string> names, coordinates;
  std::vector<std::vector<size_t>> shapes;
  model.get_param_names(names);
  model.get_dims(shapes);
  model.unconstrained_param_names(coordinates, false, false);
  std::cout << "\nserving";
  for (size_t i = 0; i < names.size() && i < shapes.size(); ++i) {
    std::cout << ' ' << names[i];
    for (size_t length : shapes[i]) std::cout << '.' << length;
  }
  std::cout << '\n';
  for (auto& name : coordinates) std::cout << name << ' ';
  std::cout << std::endl;
  std::cout.rdbuf(nullptr);

  stan::rng_t rng(0, 1, 2, 3);
  for (double head[4]; std::fread(head, 8, 4, stdin) == 4; std::fflush(stdout)) {
    Eigen::MatrixXd points(static_cast<long>(head[2]), static_cast<long>(head[1]));
    if (std::fread(points.data(), 8, points.size(), stdin) != static_cast<size_t>(points.size())) return;
    for (long i = 0; i < points.cols(); ++i) {
      VectorXd point = points.col(i), row = VectorXd::Constant(static_cast<long>(head[3]), NAN);
      try {
        VectorXd found = answer(model, static_cast<int>(head[0]), point, rng);
        if (found.size() == row.size()) row = found;
      } catch (const std::domain_error& error) {  // Stan's way to reject a point
        if (i == 0) std::cerr << error.what() << std::endl;
      } catch (const std::runtime_error& error) {  // a point outside the declared bounds
        if (i == 0) std::cerr << error.what() << std::endl;
      }
      std::fwrite(row.data(), 8, row.size(), stdout);
    }
  }
}
}  // namespace bayes_ppl

stan::model::model_base& new_model(stan::io::var_context& data, unsigned int seed, std::ostream* messages) {
  stan::model::model_base& model = users_model(data, seed, messages);
  if (!std::getenv("BAYES_PPL_SERVE")) return model;
  bayes_ppl::serve(model);
  std::_Exit(0);
}

#define new_model users_model
