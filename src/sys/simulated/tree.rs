//! The file system: directories whose entries are durable only once synced, and the space that files take.

use super::{
    content::PAGE_BYTES,
    file::{File, Survives},
};
use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io::{ErrorKind, Result},
    path::{Component, Path, PathBuf},
    sync::Arc,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NodeId(usize);

const ROOT: NodeId = NodeId(0);

#[derive(Clone)]
pub(super) struct Tree {
    nodes: Vec<Node>,
    pub capacity: Option<u64>,
}

#[derive(Clone)]
struct Node {
    body: Arc<Body>,
    /// A node takes space for as long as it has a name or is open.
    names: usize,
    handles: usize,
}

#[derive(Clone)]
enum Body {
    File(File),
    Directory(Directory),
}

#[derive(Clone, Default)]
struct Directory {
    cached: BTreeMap<Arc<OsStr>, NodeId>,
    durable: BTreeMap<Arc<OsStr>, NodeId>,
    /// Oldest first.
    unsynced: Vec<Change>,
}

/// A creation, a removal or a rename, which lands whole or not at all.
#[derive(Clone)]
struct Change {
    name: Arc<OsStr>,
    node: Option<NodeId>,
    former_name: Option<Arc<OsStr>>,
}

impl Change {
    fn apply(self, entries: &mut BTreeMap<Arc<OsStr>, NodeId>) {
        self.former_name.map(|name| entries.remove(&name));
        match self.node {
            Some(node) => entries.insert(self.name, node),
            None => entries.remove(&self.name),
        };
    }
}

impl Directory {
    fn set(&mut self, name: Arc<OsStr>, node: Option<NodeId>) {
        self.change(Change { name, node, former_name: None });
    }

    fn change(&mut self, change: Change) {
        change.clone().apply(&mut self.cached);
        self.unsynced.push(change);
    }

    fn land(&mut self, survives: Survives) {
        self.unsynced.drain(..).filter(|_| survives()).for_each(|change| change.apply(&mut self.durable));
    }
}

impl Default for Tree {
    fn default() -> Self {
        let root = Node { body: Arc::new(Body::Directory(Directory::default())), names: 1, handles: 0 };
        Self { nodes: vec![root], capacity: None }
    }
}

impl Tree {
    /// A relative path starts at the root too.
    pub fn find(&self, path: &Path) -> Result<NodeId> {
        path.components().try_fold(ROOT, |node, component| match component {
            Component::Normal(name) => {
                self.directory(node)?.cached.get(name).copied().ok_or(ErrorKind::NotFound.into())
            }
            Component::ParentDir => Err(ErrorKind::InvalidInput.into()),
            _ => Ok(node),
        })
    }

    pub fn file(&self, node: NodeId) -> Result<&File> {
        match &*self.nodes[node.0].body {
            Body::File(file) => Ok(file),
            Body::Directory(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub fn file_mut(&mut self, node: NodeId) -> Result<&mut File> {
        match self.body_mut(node) {
            Body::File(file) => Ok(file),
            Body::Directory(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn directory(&self, node: NodeId) -> Result<&Directory> {
        match &*self.nodes[node.0].body {
            Body::Directory(directory) => Ok(directory),
            Body::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    fn directory_mut(&mut self, node: NodeId) -> Result<&mut Directory> {
        match self.body_mut(node) {
            Body::Directory(directory) => Ok(directory),
            Body::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    fn body_mut(&mut self, node: NodeId) -> &mut Body {
        Arc::make_mut(&mut self.nodes[node.0].body)
    }

    fn parent_and_name(&self, path: &Path) -> Result<(NodeId, Arc<OsStr>)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        Ok((self.find(parent)?, name.into()))
    }

    pub fn create_file(&mut self, path: &Path) -> Result<NodeId> {
        self.create(path, Body::File(File::default()))
    }

    pub fn create_directory(&mut self, path: &Path) -> Result<NodeId> {
        self.create(path, Body::Directory(Directory::default()))
    }

    fn create(&mut self, path: &Path, body: Body) -> Result<NodeId> {
        if self.find(path).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let ((parent, name), node) = (self.parent_and_name(path)?, NodeId(self.nodes.len()));
        if self.free_pages() == 0 {
            return Err(ErrorKind::StorageFull.into());
        }
        self.directory_mut(parent)?.set(name, Some(node));
        self.nodes.push(Node { body: Arc::new(body), names: 1, handles: 0 });
        Ok(node)
    }

    pub fn list(&self, path: &Path) -> Result<Vec<String>> {
        Ok(self.directory(self.find(path)?)?.cached.keys().map(|name| name.to_string_lossy().into_owned()).collect())
    }

    /// `path` and all below it, each directory after what it holds.
    pub fn walk(&self, path: &Path) -> Result<Vec<(PathBuf, NodeId)>> {
        let (node, mut found) = (self.find(path)?, Vec::new());
        for name in self.directory(node).iter().flat_map(|directory| directory.cached.keys()) {
            found.extend(self.walk(&path.join(&**name))?);
        }
        found.push((path.to_owned(), node));
        Ok(found)
    }

    pub fn link(&mut self, from: &Path, to: &Path) -> Result<()> {
        let (node, (parent, name)) = (self.find(from)?, self.parent_and_name(to)?);
        self.file(node)?;
        if self.find(to).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.directory_mut(parent)?.set(name, Some(node));
        self.nodes[node.0].names += 1;
        Ok(())
    }

    pub fn unlink(&mut self, path: &Path) -> Result<()> {
        let (node, (parent, name)) = (self.find(path)?, self.parent_and_name(path)?);
        self.directory_mut(parent)?.set(name, None);
        self.nodes[node.0].names -= 1;
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> Result<()> {
        let (node, (parent, former_name), (_, name)) =
            (self.find(from)?, self.parent_and_name(from)?, self.parent_and_name(to)?);
        assert_eq!(from.parent(), to.parent(), "a rename stays in its directory");
        if let Ok(replaced) = self.find(to) {
            self.nodes[replaced.0].names -= 1;
        }
        self.directory_mut(parent)
            .map(|directory| directory.change(Change { name, node: Some(node), former_name: Some(former_name) }))
    }

    pub fn sync_directory(&mut self, path: &Path) -> Result<()> {
        self.directory_mut(self.find(path)?).map(|directory| directory.land(&mut || true))
    }

    pub fn sync_all(&mut self) {
        self.for_each(|body| match body {
            Body::File(file) => file.sync(),
            Body::Directory(directory) => directory.land(&mut || true),
        });
    }

    pub fn fail_sync_of_all(&mut self, survives: Survives) {
        self.for_each(|body| {
            if let Body::File(file) = body {
                file.fail_sync(survives);
            }
        });
    }

    fn for_each(&mut self, mut change: impl FnMut(&mut Body)) {
        self.nodes.iter_mut().for_each(|node| change(Arc::make_mut(&mut node.body)));
    }

    /// Keeps only what the root still leads to. No handle may be used afterwards, since the nodes are numbered anew.
    /// `survives_in` is told which file or directory each question is about.
    pub fn lose_power(&mut self, survives_in: &mut dyn FnMut(NodeId) -> bool) {
        let mut kept = vec![Node { handles: 0, ..self.nodes[ROOT.0].clone() }];
        let (mut next, mut renumbered) = (0, vec![None; self.nodes.len()]);
        while let Some(node) = kept.get_mut(next) {
            let (mut body, survives) = (Body::clone(&node.body), &mut || survives_in(NodeId(next)));
            match &mut body {
                Body::File(file) => file.lose_power(survives),
                Body::Directory(directory) => {
                    directory.land(survives);
                    for child in directory.durable.values_mut() {
                        *child = *renumbered[child.0].get_or_insert_with(|| {
                            kept.push(Node { names: 0, handles: 0, ..self.nodes[child.0].clone() });
                            NodeId(kept.len() - 1)
                        });
                        kept[child.0].names += 1;
                    }
                    directory.cached = directory.durable.clone();
                }
            }
            kept[next].body = Arc::new(body);
            next += 1;
        }
        self.nodes = kept;
    }

    pub fn open(&mut self, node: NodeId) {
        self.nodes[node.0].handles += 1;
    }

    pub fn close(&mut self, node: NodeId) {
        self.nodes[node.0].handles -= 1;
    }

    pub fn close_all(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.handles = 0);
    }

    /// A file takes whole pages up to its length, and a directory takes one.
    pub fn used_bytes(&self) -> u64 {
        let bytes = |node: &Node| match &*node.body {
            Body::File(file) => file.len().next_multiple_of(PAGE_BYTES) as u64,
            Body::Directory(_) => PAGE_BYTES as u64,
        };
        self.nodes.iter().filter(|node| node.names > 0 || node.handles > 0).map(bytes).sum()
    }

    fn free_pages(&self) -> usize {
        self.capacity.map_or(usize::MAX, |capacity| capacity.saturating_sub(self.used_bytes()) as usize / PAGE_BYTES)
    }

    /// The length that a file could grow to.
    pub fn room_for(&self, node: NodeId) -> Result<usize> {
        Ok(self.file(node)?.len().div_ceil(PAGE_BYTES).saturating_add(self.free_pages()).saturating_mul(PAGE_BYTES))
    }
}
