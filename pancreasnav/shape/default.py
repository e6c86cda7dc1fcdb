import numpy as np, time
from pancreasnav.geometry.distance import quick_tree, SurfaceLocator
from pancreasnav.geometry.surface import Surface
from pancreasnav.shape import membrane as M
from pancreasnav.shape.lengthwise import lengthwise
from pancreasnav.shape.mesh import Connections
from pancreasnav.shape.remeshing import coarsened
from pancreasnav.shape.target import Pairing, Target, corner_weights
from pancreasnav.shape.warp import warp

P = dict(nc=5, ci=16, fi=5, si=3, cs=3, fs=2.0, cf=1.0, ff=0.7, sf=0.3, along=1)
LOG = {}


def match_default(template, target, force=False):
    t = [time.process_time()]

    def tick(n, m=None):
        now = time.process_time()
        LOG[n] = (now - t[0], m)
        t[0] = now

    surface = target.surface
    mesh = template.with_vertices(template.vertices + surface.centroid - template.centroid)
    connections = Connections(template)
    tick("target")
    along = None
    if P["along"]:
        a, b = lengthwise(template), lengthwise(surface)[surface.triangles[target.parents, 0]]
        if ((a - 0.5) * mesh.vertex_areas) @ (mesh.vertices - mesh.centroid) @ (
            ((b - 0.5) * target.areas) @ (target.points - mesh.centroid)
        ) < 0:
            b = 1 - b
        along = a, b
    tick("along")
    mesh, misfit = warp(mesh, target, along)
    tick("warp", mesh)
    LOG["misfit"] = misfit, None
    n = len(mesh.vertices)
    h = np.sqrt(surface.area / n)
    chosen = target.sample(int(P["fs"] * n), True)
    if force or misfit > 0.6:
        coarse = coarsened(template, max(300, n // P["nc"]))
        pairs = Pairing.__new__(Pairing)

        class T:
            points = template.vertices
            normals = template.vertex_normals
            cut = template.cut

        embed = Pairing(T, np.arange(n), h).to_triangles(coarse, 3).weights
        up = quick_tree(np.hstack([template.vertices, h * template.vertex_normals])).query(
            np.hstack([coarse.vertices, h * coarse.vertex_normals])
        )[1]
        cc = Connections(coarse)
        cot = cc.cotangents(coarse)
        coarse = coarse.with_vertices(coarse.vertices + (mesh.vertices - template.vertices)[up])
        nc = len(coarse.vertices)
        tick("coarsen")
        pairing = Pairing(target, target.sample(P["cs"] * nc, True), P["cf"] * np.sqrt(surface.area / nc))
        coarse, tension = M.relax(
            coarse, cc, cot, pairing, np.ones(nc), np.geomspace(M.P["k0"], M.P["k1"], P["ci"])
        )
        tick("coarse", coarse)
        mesh = mesh.with_vertices(embed @ coarse.vertices)
        mesh, tension = M.relax(
            mesh,
            connections,
            connections.cotangents(template),
            Pairing(target, chosen, P["ff"] * h),
            embed @ tension,
            [M.P["kf"]] * P["fi"],
        )
        tick("fine", mesh)
    mesh = M.settle(mesh, connections, Pairing(target, chosen, P["sf"] * h), [M.P["sk"]] * P["si"])
    tick("settle", mesh)
    mesh = M.unfold(mesh, connections)
    tick("unfold", mesh)
    return mesh
